"""Each loss on values worked out by hand. Equation numbers are Carvalho and Quaresma's."""

import math

import pytest
import torch
from pytest import approx  # noqa: PT013
from torch import tensor

from seqrl.losses import actor_critic, q_learning, returns

ALL = torch.ones(1, 3, dtype=torch.bool)
LAST = tensor([[False, False, True]])


def test_eq_5_epsilon_decays_to_its_floor():
    assert [actor_critic.decayed_epsilon(1, 0.5, 0.2, n) for n in range(4)] == [1, 0.5, 0.25, 0.2]


def test_eqs_7_and_8_do_not_bootstrap_past_the_end():
    errors = returns.td_errors(tensor([[1.0, 2, 3]]), tensor([[1.0, 4, 2, 100]]), LAST, 0.5)
    assert errors.tolist() == [[2, -1, 1]]


def test_eqs_9_and_33_stop_at_a_step_that_is_no_transition():
    assert returns.discounted_sums(tensor([[1.0, 2, 4]]), ALL, 0.5).tolist() == [[3, 4, 4]]
    gap = tensor([[True, False, True]])
    assert returns.discounted_sums(tensor([[1.0, 2, 4]]), gap, 0.5).tolist() == [[1, 0, 4]]


def test_eqs_10_and_34_make_a_good_episode_look_like_a_bad_one():
    normalised = returns.normalise_each_episode(
        tensor([[1.0, 3], [101, 103]]), torch.ones(2, 2, dtype=torch.bool)
    )
    assert normalised.tolist() == [approx([-1, 1])] * 2


def test_eqs_11_to_14():
    logs, rewards, values = (
        tensor([[-1.0, -2, -3]]),
        tensor([[1.0, 2, 3]]),
        tensor([[1.0, 4, 2, 0]]),
    )
    actor, critic = actor_critic.td_losses(logs, values, rewards, LAST, ALL, 0.5)
    assert (actor.item(), critic.item()) == (2 - 2 + 3, 4 + 1 + 1)


def test_eqs_35_to_38():
    # The returns (3, 1) normalise to (1, -1); the values miss them by 0.5 and by 2.
    actor, critic = actor_critic.episode_normalised_losses(
        tensor([[-1.0, -2]]), tensor([[0.5, 1]]), tensor([[2.0, 1]]), ALL[:, :2], gamma=1
    )
    assert (actor.item(), critic.item()) == (approx(0.5 - 4), approx(0.125 + 1.5))


def test_gae_bootstraps_a_truncated_episode_from_its_last_observation():
    valid, never = tensor([[True, True, False]]), ~ALL
    rewards, values = tensor([[1.0, 1, 0]]), tensor([[0.0, 0, 8, 100]])
    assert returns.generalised_advantages(rewards, values, never, valid, 0.5, 1).tolist() == [
        [3.5, 5, 0]
    ]
    ends = tensor([[False, True, False]])
    assert returns.generalised_advantages(rewards, values, ends, valid, 0.5, 0.5).tolist() == [
        [1.25, 1, 0]
    ]


def test_the_shared_baseline_pays_for_short_and_for_unlikely_tours():
    advantages = returns.shared_baseline_advantages(tensor([-10.0, -12]), tensor([-1.0, -3]), 0.5)
    assert advantages.tolist() == [0.5, -0.5]


def test_ppo_clips_only_a_ratio_that_has_moved_the_profitable_way():
    ratios, advantages = tensor([2, 2, 0.5, 0.5]), tensor([1.0, -1, 1, -1])
    losses = actor_critic.clipped_surrogate(ratios.log(), torch.zeros(4), advantages, 0.2)
    assert losses.tolist() == approx([-1.2, 2, -0.5, 0.8])


@pytest.mark.parametrize(("temperature", "value"), [(2, 2 * math.log(4)), (0, 2 * math.log(3))])
def test_eq_22_soft_and_hard(temperature, value):
    q = tensor([0, 2 * math.log(3)])
    assert q_learning.soft_value(q, temperature).item() == approx(value)
    assert q_learning.double_q_value(q, q, temperature).item() == approx(value)


def test_double_q_values_the_online_choice():
    assert q_learning.double_q_value(tensor([1.0, 0]), tensor([5.0, 9]), 0).item() == 5


def test_section_ix_target():
    targets = q_learning.bellman_targets(
        torch.ones(2), tensor([4.0, 4]), tensor([False, True]), 0.5
    )
    assert targets.tolist() == [3, 1]

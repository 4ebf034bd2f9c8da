"""Any Problem as an environment that writes a sequence from left to right."""

from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from seqrl_envs.errors import InputError
from seqrl_envs.problem import Problem
from seqrl_envs.problems.tsp import TourProblem, load_tsp

Observation = dict[str, Any]
PAPER_REWARD = 100.0


def paper_rewards(distances: np.ndarray, longest: float) -> np.ndarray:
    return PAPER_REWARD * (1 - distances / (longest or 1.0))


class AppendVectorEnv(VectorEnv):
    """A batch of sequences, stepped together with array operations.

    An action is the next value. A whole sequence earns its score, signed so that more is better.
    A value outside `action_mask`, or an invalid sequence, earns `penalty` and ends the episode.
    """

    def __init__(self, problem: Problem, num_envs: int = 1, penalty: float = -100.0) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.problem, self.num_envs, self.penalty = problem, num_envs, penalty
        length, self.padding = problem.length, max(problem.values)
        self.single_action_space = spaces.Discrete(self.padding)
        self.single_observation_space = spaces.Dict(
            sequence=spaces.MultiDiscrete([self.padding + 1] * length),
            length=spaces.Discrete(length + 1),
            action_mask=spaces.MultiBinary(self.padding),
        )
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self._rows = np.arange(num_envs)
        self._choices = np.arange(self.padding) < np.array([*problem.values, 0])[:, None]
        self._sequence = np.full((num_envs, length), self.padding)
        self._length = np.zeros(num_envs, np.int64)
        self._allowed = np.ones((num_envs, self.padding), bool)
        self._over = np.ones(num_envs, bool)

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed[0] if isinstance(seed, list) else seed)
        self._restart(self._rows)
        return self._observe(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        ended = self._over
        legal = self._allowed[self._rows, actions] & ~ended
        rewards = np.where(legal | ended, 0.0, self._penalties())
        rows, values = self._rows[legal], actions[legal]
        self._append(rows, values)
        whole = self._length[rows] == self.problem.length
        if self.problem.terminator is not None:
            whole |= values == self.problem.terminator
        rewards[rows] = self._rewards(rows, whole)
        self._over = ~legal & ~ended
        self._over[rows] = whole
        if ended.any():
            self._restart(self._rows[ended])
        return self._observe(), rewards, self._over.copy(), np.zeros(self.num_envs, bool), {}

    def _restart(self, rows: np.ndarray) -> None:
        self._sequence[rows], self._length[rows] = self.padding, 0
        self._allowed[rows], self._over[rows] = self._choices[0], False

    def _append(self, rows: np.ndarray, values: np.ndarray) -> None:
        self._sequence[rows, self._length[rows]] = values
        self._length[rows] += 1
        if self.problem.is_permutation:
            self._allowed[rows, values] = False
        else:
            self._allowed[rows] = self._choices[self._length[rows]]

    def _rewards(self, rows: np.ndarray, whole: np.ndarray) -> np.ndarray:
        rewards, problem = np.zeros(len(rows)), self.problem
        for index in np.flatnonzero(whole):
            sequence = self._sequence[rows[index]].tolist()
            valid = problem.is_valid(sequence)
            rewards[index] = problem.sign * problem.score(sequence) if valid else self.penalty
        return rewards

    def _penalties(self) -> np.ndarray | float:
        return self.penalty

    def _observe(self) -> Observation:
        return {
            "sequence": self._sequence.copy(),
            "length": self._length.copy(),
            "action_mask": self._allowed.astype(np.int8),
        }


class TourVectorEnv(AppendVectorEnv):
    """Tours, which begin at a city and are paid edge by edge.

    With `reward="length"` the return is minus the closed tour's length. With `"paper"` a new city
    earns 100 (1 - d / d_max), a revisit earns -100, and the edge back to the start is left out.
    """

    def __init__(
        self,
        problem: TourProblem,
        num_envs: int = 1,
        reward: Literal["length", "paper"] = "length",
        random_start: bool = True,
    ) -> None:
        if reward not in ("length", "paper"):
            raise InputError(f"reward must be 'length' or 'paper', not {reward!r}")
        super().__init__(problem, num_envs, penalty=-PAPER_REWARD)
        self.reward, self.random_start = reward, random_start
        self._distances, self._longest = problem.distances, problem.distances.max() or 1.0

    def _restart(self, rows: np.ndarray) -> None:
        super()._restart(rows)
        starts = self.problem.length if self.random_start else 1
        self._append(rows, self.np_random.integers(starts, size=len(rows)))

    def _rewards(self, rows: np.ndarray, whole: np.ndarray) -> np.ndarray:
        newest = self._length[rows] - 1
        city = self._sequence[rows, newest]
        distance = self._distances[self._sequence[rows, newest - 1], city]
        if self.reward == "paper":
            return paper_rewards(distance, self._longest)
        return -distance - whole * self._distances[city, self._sequence[rows, 0]]

    def _penalties(self) -> np.ndarray | float:
        if self.reward == "paper":
            return self.penalty
        # Dearer than any way to finish, or giving up early would pay.
        return -self._longest * (self.problem.length + 2 - self._length)


def make_append_batch(
    problem: Problem | str | None = None, num_envs: int = 1, **options: Any
) -> AppendVectorEnv:
    """The batch that suits `problem`. A string is a TSP source; None is the paper's cities."""
    if not isinstance(problem, Problem):
        problem = load_tsp(problem)
    if isinstance(problem, TourProblem):
        return TourVectorEnv(problem, num_envs, **options)
    return AppendVectorEnv(problem, num_envs, **options)


class AppendEnv(gym.Env):
    """One sequence: a batch of one behind Gymnasium's plain interface."""

    def __init__(self, problem: Problem | str | None = None, **options: Any) -> None:
        self._batch = make_append_batch(problem, **options)
        self.observation_space = self._batch.single_observation_space
        self.action_space = self._batch.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return _first(self._batch.reset()[0]), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        observations, rewards, terminated, _, _ = self._batch.step(np.array([action]))
        return _first(observations), float(rewards[0]), bool(terminated[0]), False, {}


def _first(observations: Observation) -> Observation:
    return {key: batch[0] for key, batch in observations.items()}

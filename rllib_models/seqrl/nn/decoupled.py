"""The paper's decoupled networks, which choose a position and a value for a sequence.

A state is a padded sequence (B, L), in which a blank is one more than the largest value. For a
permutation, a choice of value also says how it moves there.
"""

import torch
from gymnasium.spaces import MultiDiscrete
from torch import Tensor, nn

from seqrl.config.experiment import Experiment
from seqrl.nn.char_conv import CharConv
from seqrl.nn.policy import Policy
from seqrl.nn.vq import VQVAE, Quantised


class DecoupledPolicy(Policy):
    """Its action space is (positions, choices of value)."""

    reach = 0

    def __init__(
        self, observations: MultiDiscrete, actions: MultiDiscrete, experiment: Experiment
    ) -> None:
        super().__init__(observations, actions, experiment)
        self.tokens = int(observations.nvec.max())
        self.length, self.choices = actions.nvec.tolist()
        self.conditioned = experiment.search.conditioned or experiment.search.mode == "append"

    def position_logits(self, states: Tensor) -> Tensor:
        """(B, L) -> (B, L)"""
        raise NotImplementedError

    def value_logits(self, states: Tensor, positions: Tensor) -> Tensor:
        """(B, L), (B,) -> (B, choices)"""
        raise NotImplementedError

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        return {name: list(network.parameters()) for name, network in self.named_children()}


class DecoupledActorCritic(DecoupledPolicy):
    """Two VQ-VAEs, each with its own actor, critic and optimiser (eqs 2 to 4)."""

    def __init__(
        self, observations: MultiDiscrete, actions: MultiDiscrete, experiment: Experiment
    ) -> None:
        super().__init__(observations, actions, experiment)
        model = experiment.model.model_copy(update={"context": self.length + 1, "span": "window"})
        self.position = VQVAE(self.tokens + 1, self.length, model)
        self.value = VQVAE(self.tokens + self.length, self.choices, model)
        with torch.no_grad():
            for network in (self.position, self.value):
                network.actor.weight.mul_(0.1), network.actor.bias.zero_()

    def judge(self, states: Tensor, positions: Tensor | None) -> tuple[Tensor, Tensor, Quantised]:
        """Logits and the critic's value: the value network's at `positions`, or else the other's.

        The network reads the sequence, and then a token that asks the question.
        """
        question = torch.full_like(states[:, :1], self.tokens)
        if positions is not None and self.conditioned:
            question = question + positions[:, None]
        tokens = torch.cat([states, question], dim=1)
        ages = torch.arange(self.length + 1, device=states.device).expand_as(tokens)
        logits, values, quantised = (self.position if positions is None else self.value)(
            tokens, ages
        )
        return logits[:, 0], values[:, 0], quantised

    def position_logits(self, states: Tensor) -> Tensor:
        return self.judge(states, None)[0]

    def value_logits(self, states: Tensor, positions: Tensor) -> Tensor:
        return self.judge(states, positions)[0]


class TwoHeads(nn.Module):
    """A Char-Conv trunk under a head for positions and a head for values (figure 1)."""

    def __init__(self, policy: DecoupledPolicy) -> None:
        super().__init__()
        model, length = policy.experiment.model, policy.length
        self.trunk = CharConv(policy.tokens, length, model.width, model.layers)
        self.places = nn.Embedding(length, model.width) if policy.conditioned else None
        self.position = nn.Linear(model.width, length)
        self.value = nn.Linear(model.width, policy.choices)

    def forward(self, states: Tensor, positions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(B, L), (B,) -> (B, L), (B, choices)"""
        each, whole = self.trunk(states)
        here = whole
        if self.places is not None and positions is not None:
            rows = torch.arange(len(states), device=states.device)
            here = (whole + each[rows, positions] + self.places(positions)).relu()
        return self.position(whole), self.value(here)


class DecoupledQ(DecoupledPolicy):
    """Soft-Q acts on the softmax of its Q-values (eqs 24 and 25); DQN-PL on its policy network."""

    def __init__(
        self, observations: MultiDiscrete, actions: MultiDiscrete, experiment: Experiment
    ) -> None:
        super().__init__(observations, actions, experiment)
        self.q = TwoHeads(self)
        is_soft = experiment.algorithm == "soft-q"
        self.temperature = experiment.q.temperature if is_soft else 0.0
        self.chooser = None if is_soft else TwoHeads(self)

    def position_logits(self, states: Tensor) -> Tensor:
        return self._logits(states, None)[0]

    def value_logits(self, states: Tensor, positions: Tensor) -> Tensor:
        return self._logits(states, positions)[1]

    def _logits(self, states: Tensor, positions: Tensor | None) -> list[Tensor]:
        if self.chooser:
            return self.chooser(states, positions)
        return [q / self.temperature for q in self.q(states, positions)]

"""A network's parameters as one array, so that a copy, a message or an Adam step is one call."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from seqrl.nn.policy import Policy


class FlatWeights:
    """Moves a policy's parameters into one buffer: the trained groups first, then the rest."""

    def __init__(self, policy: Policy) -> None:
        groups = policy.parameter_groups()
        self.trained = [parameter for group in groups.values() for parameter in group]
        fixed = [parameter for parameter in policy.parameters() if not parameter.requires_grad]
        parameters = self.trained + fixed
        self.buffer = nn.utils.parameters_to_vector(parameters).detach()
        nn.utils.vector_to_parameters(self.buffer, parameters)
        self.sizes = {name: sum(p.numel() for p in group) for name, group in groups.items()}

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        """Each trained group's part of the weights, or of a gradient."""
        sizes = list(self.sizes.values())
        return dict(zip(self.sizes, flat[: sum(sizes)].split(sizes), strict=True))

    def gradient(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self.trained, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    def get(self) -> np.ndarray:
        return self.buffer.to("cpu", copy=True).numpy()

    def set(self, weights: np.ndarray) -> None:
        # An array from Ray's store is read-only, which torch warns of.
        self.buffer.copy_(torch.from_numpy(np.require(weights, requirements="W")))


class FlatAdamW(torch.optim.AdamW):
    """AdamW on one tensor. `descend` skips `step`'s bookkeeping, which costs more than the sums."""

    def __init__(self, parameter: nn.Parameter, weight_decay: float) -> None:
        super().__init__([parameter], weight_decay=weight_decay, fused=True)

    def descend(self, gradient: Tensor, lr: float) -> None:
        group = self.param_groups[0]
        [parameter], (beta1, beta2) = group["params"], group["betas"]
        state, weights = self.state[parameter], parameter.detach()
        if not state:
            state["step"] = weights.new_zeros(())
            state["exp_avg"], state["exp_avg_sq"] = weights * 0, weights * 0
        torch._fused_adamw_(
            [weights],
            [gradient],
            [state["exp_avg"]],
            [state["exp_avg_sq"]],
            [],
            [state["step"].add_(1)],
            lr=lr,
            beta1=beta1,
            beta2=beta2,
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=False,
        )


class TargetNetwork:
    """A copy of a policy that trails its weights."""

    def __init__(self, policy: Policy, online: FlatWeights) -> None:
        self.policy: Any = copy.deepcopy(policy)
        self.weights, self._online = FlatWeights(self.policy), online

    def follow(self, rate: float) -> None:
        self.weights.buffer.lerp_(self._online.buffer, rate)

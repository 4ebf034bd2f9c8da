"""A network's parameters as one array, so that a copy, a message or an Adam step is one call."""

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
        self.buffer.copy_(torch.tensor(weights))  # an array from Ray's store is read-only

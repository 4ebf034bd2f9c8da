"""Looking inside a trained policy."""

from typing import Any

import torch
from torch import Tensor, nn

from seqrl.nn.transformer import Attention


@torch.no_grad()
def attention_by_lag(policy: nn.Module, frames: Tensor, ages: Tensor) -> list[list[float]]:
    """For each layer, the share of the newest step's attention at each lag, over heads and rows."""
    layers = []

    def record(attention: Attention, inputs: tuple[Any, ...]) -> None:
        x, view, _ = inputs
        layers.append(attention.weights(x, view)[:, :, -1].mean((0, 1)).flip(0).tolist())

    attentions = [module for module in policy.modules() if isinstance(module, Attention)]
    hooks = [attention.register_forward_pre_hook(record) for attention in attentions]
    policy(frames, ages)
    for hook in hooks:
        hook.remove()
    return layers

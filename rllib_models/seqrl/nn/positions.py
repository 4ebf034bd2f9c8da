"""How the transformer tells its steps apart."""

from functools import lru_cache

import torch
from torch import Tensor, nn

Rotation = tuple[Tensor, Tensor]


class PositionTable(nn.Module):
    """A trained vector for each position. Positions past the table share its last row."""

    def __init__(self, rows: int, width: int, *, sinusoid: bool) -> None:
        super().__init__()
        if sinusoid:
            angles = _angles(0, rows, width)
            table = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width].float()
        else:
            table = torch.randn(rows, width) * 0.02
        self.table = nn.Parameter(table.contiguous())

    def forward(self, positions: Tensor) -> Tensor:
        return nn.functional.embedding(positions.clamp(max=len(self.table) - 1), self.table)


@lru_cache(maxsize=2048)
def rotation(start: int, count: int, width: int, device: torch.device) -> Rotation:
    """Cosines and signed sines for `rotate`, at positions from `start`. Each is (count, width)."""
    with torch.inference_mode(False):  # the result is shared with training
        angles = _angles(start, count, width)
        cos, sin = angles.cos().float().to(device), angles.sin().float().to(device)
        return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)


def rotate(x: Tensor, by: Rotation) -> Tensor:
    """Rotary positions (Su et al., 2021): a dot product then depends only on the lag."""
    cos, sin = by
    return (x * cos + x.roll(x.shape[-1] // 2, dims=-1) * sin).to(x.dtype)


def _angles(start: int, count: int, width: int) -> Tensor:
    # In single precision, the angles of a long episode would drift.
    frequencies = 10_000 ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)
    return torch.arange(start, start + count, dtype=torch.float64)[:, None] * frequencies

"""The gated causal transformer (Parisotto et al., 2019; Amaral, 2022)."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from seqrl.config.model import Gate, Norm, Position
from seqrl.nn.gates import GATES
from seqrl.nn.positions import PositionTable, Rotation, rotate, rotation


@dataclass
class Cache:
    """The keys and values of earlier steps, for acting. It holds only while the weights do."""

    clock: int = 0
    layers: dict[nn.Module, tuple[Tensor, Tensor]] = field(default_factory=dict)


class GatedTransformer(nn.Module):
    """Causal self-attention in which each step sees the last `context` steps of its episode."""

    def __init__(
        self,
        width: int,
        layers: int = 1,
        heads: int = 1,
        *,
        context: int = 1024,
        gate: Gate = "none",
        norm: Norm = "pre",
        position: Position = "rotary",
        max_positions: int = 1024,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.context, self.head_width = context, width // heads
        self.table = None
        if position != "rotary":
            self.table = PositionTable(max_positions, width, sinusoid=position == "sinusoid")
        self.blocks = nn.ModuleList(
            Block(width, heads, context, gate, norm, dropout) for _ in range(layers)
        )
        self.final_norm = nn.LayerNorm(width) if norm == "pre" else nn.Identity()

    def forward(
        self,
        x: Tensor,
        ages: Tensor | None = None,
        *,
        keep: int | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """(B, T, D) -> (B, T, D), or only the last `keep` steps, which costs less.

        `ages` (B, T) counts each step from the start of its episode, and is its position. No step
        sees further back than its age, so what lies before an episode is never read. With a
        `cache`, `x` continues the steps of earlier calls.
        """
        steps, clock = x.shape[1], cache.clock if cache else 0
        keep = keep or steps
        if ages is None:
            ages = torch.arange(clock, clock + steps, device=x.device)[None]
        visible = self._visible(ages, past=min(clock, self.context - 1))
        turn = None
        if self.table is None:
            turn = rotation(clock, steps, self.head_width, x.device)
        else:
            x = x + self.table(ages)
        for block in self.blocks:
            x = block(
                x, visible[:, :, -keep:] if block is self.blocks[-1] else visible, turn, cache
            )
        if cache:
            cache.clock += steps
        return self.final_norm(x)

    def _visible(self, ages: Tensor, past: int) -> Tensor:
        """Which keys each query may see. (B, T) -> (B, 1, T, past + T)"""
        places = torch.arange(past + ages.shape[1], device=ages.device)
        lag = places[past:, None] - places
        return (lag >= 0) & (lag <= ages.clamp(max=self.context - 1)[:, None, :, None])


class Block(nn.Module):
    def __init__(
        self, width: int, heads: int, context: int, gate: Gate, norm: Norm, dropout: float
    ) -> None:
        super().__init__()
        self.pre_norm = norm == "pre"
        self.attention = Attention(width, heads, context, dropout)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention_gate, self.feed_forward_gate = GATES[gate](width), GATES[gate](width)
        self.dropout = nn.Dropout(dropout) if dropout else lambda y: y

    def forward(
        self, x: Tensor, visible: Tensor, turn: Rotation | None, cache: Cache | None
    ) -> Tensor:
        """Gives the last steps of `x`: as many as `visible` has queries."""
        y = self.attention(self.attention_norm(x) if self.pre_norm else x, visible, turn, cache)
        x = self.attention_gate(x[:, -y.shape[1] :], self.dropout(y))
        if self.pre_norm:
            y = self.feed_forward(self.feed_forward_norm(x))
            return self.feed_forward_gate(x, self.dropout(y))
        x = self.attention_norm(x)
        return self.feed_forward_norm(self.feed_forward_gate(x, self.dropout(self.feed_forward(x))))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, context: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.context, self.dropout = heads, context, dropout
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)

    def forward(
        self, x: Tensor, visible: Tensor, turn: Rotation | None, cache: Cache | None
    ) -> Tensor:
        projected = self.project(x).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # each (B, heads, T, D / heads)
        if turn:
            queries, keys = rotate(queries, turn), rotate(keys, turn)
        if cache:
            keys, values = self._remember(keys, values, cache)
        attended = nn.functional.scaled_dot_product_attention(
            queries[:, :, -visible.shape[2] :],
            keys,
            values,
            attn_mask=visible,
            dropout_p=self.dropout if self.training else 0.0,
        )
        return self.merge(attended.transpose(1, 2).flatten(2))

    def _remember(self, keys: Tensor, values: Tensor, cache: Cache) -> tuple[Tensor, Tensor]:
        if self in cache.layers:
            old_keys, old_values = cache.layers[self]
            keys, values = torch.cat([old_keys, keys], 2), torch.cat([old_values, values], 2)
        first = max(0, keys.shape[2] - (self.context - 1))
        cache.layers[self] = keys[:, :, first:], values[:, :, first:]
        return keys, values

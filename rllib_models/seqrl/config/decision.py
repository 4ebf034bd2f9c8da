"""Settings of Decision Transformer: the `dt.*` keys."""

from typing import Literal

from pydantic import Field

from seqrl.config.base import ListOf, Section


class DecisionSettings(Section):
    batch: int = Field(default=64, ge=1)
    """Windows in an update."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """On the embeddings, the attention and each sublayer's output."""
    targets: ListOf[float] = ()
    """Returns to ask for. The first gives the score. By default, the data set's own."""
    target_sweep: int = Field(default=0, ge=0, le=100)
    """Also ask for this many returns, evenly spaced from the data's worst to past its best."""
    return_scale: float | None = Field(default=None, gt=0)
    """Returns-to-go are divided by this. By default they are standardised over the data."""
    conditioned: bool = True
    """Without returns-to-go, the same network does behaviour cloning."""
    top: float = Field(default=1.0, gt=0, le=1)
    """Train on this share of the episodes, the best first."""
    max_timestep: int = Field(default=1000, ge=1, le=100_000)
    """Rows in the table of timesteps. Later steps share its last row."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` takes bf16 on hardware where it is faster."""
    cuda_graph: bool = False
    """Replay the forward and backward pass from a CUDA graph."""

"""Settings of A3C on tours: the `tour.*` keys. Most switch one repair of the paper's agent."""

from typing import Literal

from pydantic import Field

from seqrl.config.base import Section


class TourSettings(Section):
    reward: Literal["length", "paper"] = "length"
    """The closed tour's length, or the paper's 100 (1 - d / d_max) for each new city."""
    advantage: Literal["shared", "episode", "td"] = "shared"
    """Against the batch's mean; from returns normalised in each episode (eq. 35); or eq. 7."""
    mask: bool = True
    """Rule out visited cities."""
    random_start: bool = True
    """Start each tour from a random city, not from the first."""
    head: Literal["pointer", "dense"] = "pointer"
    """Score the next city against its own encoding, or with the paper's dense layer."""
    distance_bias: float = Field(default=2.0, ge=0)
    """A city's logit falls by this for each mean nearest-neighbour distance."""
    edge_lr: float = Field(default=0.1, ge=0)
    """The learning rate of the table of edge logits. 0 leaves the table at zero."""
    temperature: float = Field(default=0.5, ge=0)
    """The weight of a tour's entropy at the start of an annealing cycle."""
    cooling: float = Field(default=0.3, gt=0, le=1)
    """The share of that weight which is left at the cycle's end."""
    cycle: int = Field(default=12, ge=0)
    """Updates in a cycle, for each city; then training starts afresh. 0 never restarts."""
    polish: bool = False
    """Also improve the best tour with 2-opt and Or-opt, and report that apart."""

"""Independent random streams from one seed.

RLlib's own rule, seed plus worker plus slot, would give neighbouring seeds the same streams.
"""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    WEIGHTS = 0
    ENVIRONMENTS = 1
    ACTIONS = 2
    BATCHES = 3
    EVALUATION = 4
    SEARCH = 5
    COLLECTION = 6


def stream(seed: int, purpose: Purpose, *path: int) -> np.random.Generator:
    """The generator of one purpose; `path` tells apart its users, such as workers."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *path)))


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Seeds for code that takes an integer. Older libraries accept only 32 bits."""
    return rng.integers(2**32, size=count).tolist()

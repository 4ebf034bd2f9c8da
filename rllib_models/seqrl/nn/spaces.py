"""Observations of any supported space as flat frames, and spaces as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from seqrl_envs.errors import InputError

MAX_FRAME = 2**18
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Part:
    """Where one leaf of an observation lies in a frame."""

    path: Path
    space: Any
    kind: Literal["real", "binary", "category", "image"]
    columns: slice


class FrameLayout:
    """Real values and pixels as they are, and categories one-hot, side by side."""

    def __init__(self, space: spaces.Space) -> None:
        self.parts, self.width = [], 0
        for path, leaf in _leaves(space, ()):
            size = spaces.flatdim(leaf)
            self.parts.append(Part(path, leaf, _kind(leaf), slice(self.width, self.width + size)))
            self.width += size
        if not 0 < self.width <= MAX_FRAME:
            raise InputError(
                f"an observation has {self.width:,} values, counting categories one-hot; "
                f"seqrl takes 1 to {MAX_FRAME:,}"
            )
        self.fits_bytes = all(part.kind != "real" for part in self.parts)

    def write(self, observations: Any, frames: np.ndarray) -> None:
        """Fill zeroed `frames` (B, width) from a batch of observations."""
        for part in self.parts:
            values = np.asarray(reduce(getitem, part.path, observations)).reshape(len(frames), -1)
            if part.kind != "category":
                frames[:, part.columns] = values
                continue
            counts = np.ravel(part.space.nvec if hasattr(part.space, "nvec") else part.space.n)
            values = values - np.ravel(part.space.start)
            if ((values < 0) | (values >= counts)).any():
                raise InputError(f"an observation lies outside its space, {part.space}")
            first = part.columns.start + counts.cumsum() - counts
            frames[np.arange(len(frames))[:, None], first + values] = 1


def _leaves(space: spaces.Space, path: Path) -> Iterator[tuple[Path, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(inner, (*path, key))
    elif isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        yield path, space
    else:
        raise InputError(
            f"observation{''.join(f'[{key!r}]' for key in path)} is a {type(space).__name__} "
            "space; seqrl takes Box, Discrete, MultiDiscrete, MultiBinary, "
            "and Dict or Tuple of these"
        )


def _kind(leaf: spaces.Space) -> Literal["real", "binary", "category", "image"]:
    if not isinstance(leaf, spaces.Box):
        return "binary" if isinstance(leaf, spaces.MultiBinary) else "category"
    if leaf.dtype == np.uint8 and leaf.high.max() == 1:
        return "binary"
    has_pixels = len(leaf.shape) in (2, 3) and sorted(leaf.shape)[-2] >= 8
    return "image" if has_pixels and leaf.dtype == np.uint8 else "real"


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Dict():
            return {"type": "Dict", "spaces": [[k, space_to_json(v)] for k, v in space.items()]}
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [space_to_json(inner) for inner in space]}
        case spaces.Box():
            bounds = {name: _compact(getattr(space, name)) for name in ("low", "high")}
            return {"type": "Box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    raise InputError(f"seqrl can't store a {type(space).__name__} space")


def space_from_json(stored: dict[str, Any]) -> spaces.Space:
    match stored["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_json(inner)) for key, inner in stored["spaces"]])
        case "Tuple":
            return spaces.Tuple([space_from_json(inner) for inner in stored["spaces"]])
        case "Box":
            dtype, shape = np.dtype(stored["dtype"]), stored["shape"]
            low, high = (_expand(stored[name], shape, dtype) for name in ("low", "high"))
            return spaces.Box(low, high, dtype=dtype.type)
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(stored["n"], start=stored["start"])
        case "MultiBinary":
            return spaces.MultiBinary(stored["n"])
    raise InputError(f"unknown kind of space, {stored['type']!r}")


def _compact(bounds: np.ndarray) -> list[str]:
    """As text, since JSON has no infinity; one value if they are all equal."""
    flat = bounds.ravel() + 0  # booleans become integers
    return [repr(value) for value in (flat[:1] if (flat == flat[0]).all() else flat).tolist()]


def _expand(bounds: list[str], shape: list[int], dtype: np.dtype) -> np.ndarray:
    values = np.array([(float if dtype.kind == "f" else int)(text) for text in bounds], dtype)
    return np.resize(values, shape)

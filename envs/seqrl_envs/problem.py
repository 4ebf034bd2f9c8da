"""A search problem: a space of integer sequences, and a function that scores them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from seqrl_envs.errors import InputError

Goal = Literal["min", "max"]
Objective = Callable[[list[int]], float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """What to search. Build one with `Problem.sequence` or `Problem.permutation`."""

    objective: Objective
    values: tuple[int, ...]
    """How many values each position can take, counting from 0."""
    goal: Goal
    is_permutation: bool = False
    name: str = "problem"

    def __post_init__(self) -> None:
        if self.goal not in ("min", "max"):
            raise InputError(f"goal must be 'min' or 'max', not {self.goal!r}")

    @staticmethod
    def sequence(
        objective: Objective, *, length: int, values: int | Sequence[int], goal: Goal
    ) -> "Problem":
        """Sequences of `length` integers, each below `values` (one count, or one per position)."""
        counts = (values,) * length if isinstance(values, int) else tuple(values)
        return Problem(objective=objective, values=counts, goal=goal)

    @staticmethod
    def permutation(objective: Objective, *, size: int, goal: Goal) -> "Problem":
        """The orderings of 0 to `size` - 1."""
        return Problem(objective=objective, values=(size,) * size, goal=goal, is_permutation=True)

    @property
    def length(self) -> int:
        return len(self.values)

    @property
    def sign(self) -> int:
        """A score times this is higher when the score is better."""
        return 1 if self.goal == "max" else -1

    def score(self, sequence: Sequence[int]) -> float:
        return float(self.objective([int(value) for value in sequence]))

"""Any problem as an environment in which each action puts a value at a position."""

from enum import IntEnum
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqrl_envs.errors import InputError
from seqrl_envs.problem import Problem

Sequences = NDArray[np.int64]
"""Shape (B, L). A sequence that ends early is padded with its terminator."""


class Move(IntEnum):
    """How a value gets to its position. All but `SET` keep a permutation valid."""

    SET = 0
    """Overwrite what is there."""
    SWAP = 1
    """Trade places with what is there."""
    INSERT = 2
    """Shift what lies between by one place."""
    REVERSE = 3
    """Reverse what lies between, as in 2-opt."""


def edit(
    sequences: Sequences, positions: ArrayLike, values: ArrayLike, moves: ArrayLike
) -> Sequences:
    """Put each row's value at its position. (B, L), (B,), (B,), (B,) or one move -> (B, L)"""
    target, value, move = (np.reshape(column, (-1, 1)) for column in (positions, values, moves))
    index = np.arange(sequences.shape[1])
    if np.all(move == Move.SET):
        return np.where(index == target, value, sequences)
    source = np.argmax(sequences == value, axis=1, keepdims=True)
    between = (np.minimum(source, target) <= index) & (index <= np.maximum(source, target))
    origin = np.where((move == Move.SWAP) & (index == source), target, index)
    origin = np.where((move == Move.INSERT) & between, index + np.sign(target - source), origin)
    origin = np.where((move == Move.REVERSE) & between, source + target - index, origin)
    moved = np.take_along_axis(sequences, np.where(index == target, source, origin), axis=1)
    return np.where(index == target, value, moved)


def random_sequences(problem: Problem, count: int, rng: np.random.Generator) -> Sequences:
    """Uniform draws, valid or not. With a terminator, every length from 1 is equally likely."""
    shape, index = (count, problem.length), np.arange(problem.length)
    if problem.is_permutation:
        return rng.permuted(np.broadcast_to(index, shape), axis=1)
    if problem.terminator is None:
        return rng.integers(problem.values, size=shape)
    drawn = rng.integers(np.maximum(np.array(problem.values) - 1, 1), size=shape)
    drawn = (drawn + problem.terminator + 1) % problem.values
    return np.where(
        index <= rng.integers(problem.length, size=(count, 1)), drawn, problem.terminator
    )


class ComposeEnv(gym.Env):
    """Edit a sequence `edits` times. It is the observation, and an action is (position, value).

    The reward is the gain in score, so an episode's return is what it gained on its start. An
    edit that gives an invalid sequence, or a value too large for its position, changes nothing.
    An episode starts from `options["sequence"]`, or else from a random valid sequence.
    """

    START_DRAWS = 10_000

    def __init__(self, problem: Problem, edits: int | None = None, move: Move = Move.SWAP) -> None:
        self.problem = problem
        self.edits = problem.length if edits is None else edits
        self.move = move if problem.is_permutation else Move.SET
        if self.edits < 1:
            raise InputError(f"edits must be at least 1, not {edits}")
        if problem.is_permutation and move == Move.SET:
            raise InputError("Move.SET would break a permutation: use SWAP, INSERT or REVERSE")
        self.observation_space = gym.spaces.MultiDiscrete(list(problem.values))
        self.action_space = gym.spaces.MultiDiscrete([problem.length, max(problem.values)])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Sequences, dict[str, Any]]:
        super().reset(seed=seed)
        start = (options or {}).get("sequence")
        if start is None:
            start = self._random_start()
        self.problem.check_start(start)
        self._sequence = np.array(self.problem.pad(start))
        self._score = self.problem.score(start)
        self._steps = 0
        return self._sequence.copy(), self._info()

    def step(self, action: Sequences) -> tuple[Sequences, float, bool, bool, dict[str, Any]]:
        position, value = action
        before = self._score
        if value < self.problem.values[position] and value != self._sequence[position]:
            edited = edit(self._sequence[None], position, value, self.move)[0]
            if self.problem.is_valid(edited):
                self._sequence, self._score = edited, self.problem.score(edited)
        self._steps += 1
        reward = self.problem.sign * (self._score - before)
        return self._sequence.copy(), reward, False, self._steps >= self.edits, self._info()

    def _info(self) -> dict[str, Any]:
        return {"score": self._score}

    def _random_start(self) -> list[int]:
        for _ in range(self.START_DRAWS):
            sequence = random_sequences(self.problem, 1, self.np_random)[0].tolist()
            if self.problem.is_valid(sequence):
                return sequence
        raise InputError(
            f"none of {self.START_DRAWS:,} random sequences is valid: "
            "give a start with reset(options={'sequence': ...})"
        )

"""Critic screening: edit the best sequences many times, and evaluate only what a critic likes."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from seqrl.config.search import ScreeningSettings
from seqrl.search.critic import Critic, Vector
from seqrl.search.edits import EditPolicy, RandomEdits
from seqrl.search.proposer import FAILED, Key, Proposer, drain
from seqrl_envs.compose import Sequences
from seqrl_envs.problem import Problem


class Screening(Proposer):
    def __init__(
        self,
        problem: Problem,
        settings: ScreeningSettings,
        policy: EditPolicy | None = None,
        *,
        seed: int = 0,
        start: Iterable[Sequence[int]] = (),
    ) -> None:
        super().__init__(problem, seed=seed, start=start)
        self.settings = settings
        self.policy = policy or RandomEdits(problem, self.rng)
        self.critic = Critic(problem)
        self._memory: list[Key] = []
        """What the critic is fitted to, oldest first."""
        self._since_gain = 0
        self._record = FAILED
        self._is_stale = True
        self._shortlist: deque[Sequence[int]] = deque()

    def promise(self, sequences: Sequences) -> Vector:
        """The fitted critic's score of padded sequences. Higher is better. (B, L) -> (B,)"""
        mean, deviation = self.critic.predict(sequences)
        return mean + self.settings.optimism * deviation

    def _observe(self, key: Key) -> None:
        self._is_stale = True
        self._since_gain += 1
        if self._since_gain > self.settings.patience:
            self._memory, self._record, self._since_gain = [], FAILED, 0
        if self.fitness[key] > self._record:
            self._record, self._since_gain = self.fitness[key], 0
        self._memory.append(key)
        if len(self._memory) > self.settings.memory:
            older_half = self._memory[: len(self._memory) // 2 + 1]
            self._memory.remove(min(older_half, key=self.fitness.__getitem__))

    def _suggest(self) -> Iterator[Sequence[int]]:
        yield from drain(self._shortlist)
        if len(self._memory) < self.settings.warmup or self._record == FAILED:
            return
        if self._is_stale:
            fitness = np.array([self.fitness[key] for key in self._memory])
            self.critic.fit(self._array(self._memory), fitness)
            self._is_stale = False
        # The more the critic knows, the less one result changes it, and the more a fit costs.
        self._shortlist.extend(self._screen(1 + len(self._memory) // 64))
        yield from drain(self._shortlist)

    def _screen(self, count: int) -> list[Key]:
        """The `count` most promising new sequences among the policy's candidates."""
        settings = self.settings
        # Newest first, so that the search drifts across a plateau.
        parents = heapq.nlargest(settings.parents, self._memory[::-1], self.fitness.__getitem__)
        found: dict[Key, float] = {}
        for _ in range(settings.rounds):
            rows = np.arange(settings.candidates) % len(parents)
            candidates = self.policy.propose(self._array(parents)[rows])
            keys = [self._key(candidate) for candidate in candidates.tolist()]
            new = [k for k in dict.fromkeys(keys) if k is not None and self._is_new(k)]
            if new:
                found.update(zip(new, self.promise(self._array(new)).tolist(), strict=True))
                parents = heapq.nlargest(settings.parents, found, found.__getitem__)
            # A candidate that can't be evaluated is worth no more than the worst that can.
            floor = min(found.values(), default=0.0)
            self.policy.learn(np.array([floor if k is None else found.get(k, floor) for k in keys]))
        return heapq.nlargest(count, found, found.__getitem__)

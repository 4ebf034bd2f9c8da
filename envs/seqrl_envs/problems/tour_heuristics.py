"""Classical tour heuristics: baselines, and a polish for the tours that a policy finds."""

import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from seqrl_envs.problems.cities import Array
from seqrl_envs.problems.tsp import tour_length

Indices = NDArray[np.intp]

_LONGEST_OR_OPT_SEGMENT = 3
_STARTS_AT_ONCE = 64  # Few enough that the working arrays stay in the processor's cache.


def nearest_neighbour(distances: Array) -> list[int]:
    """The shortest of the nearest-neighbour tours from every city."""
    starts = np.arange(len(distances))
    batches = np.split(starts, starts[_STARTS_AT_ONCE::_STARTS_AT_ONCE])
    tours = (tour for batch in batches for tour in _greedy_tours(distances, batch).tolist())
    return min(tours, key=lambda tour: tour_length(distances, tour))


def polish(distances: Array, tour: Sequence[int]) -> list[int]:
    """Apply 2-opt and Or-opt moves until none shortens the tour. The first city stays first."""
    search = _LocalSearch(distances, tour)
    search.descend(search.two_opt)
    while search.descend(search.or_opt) and search.descend(search.two_opt):
        pass
    return np.roll(search.tour, -search.position_of(tour[0])).tolist()


def two_opt_restarts(distances: Array, seconds: float, rng: np.random.Generator) -> list[int]:
    """The best that 2-opt reaches from random tours. The first descent always runs to its end."""
    deadline = time.monotonic() + seconds
    best: list[int] = []
    while not best or time.monotonic() < deadline:
        search = _LocalSearch(distances, rng.permutation(len(distances)).tolist())
        search.descend(search.two_opt, deadline if best else np.inf)
        tour = search.tour.tolist()
        if not best or tour_length(distances, tour) < tour_length(distances, best):
            best = tour
    return best


def _greedy_tours(distances: Array, starts: Indices) -> Indices:
    """(B,) -> (B, n)"""
    batch = np.arange(len(starts))
    tours = np.empty((len(starts), len(distances)), dtype=np.intp)
    barred = np.zeros(tours.shape)
    tours[:, 0] = starts
    for step in range(1, len(distances)):
        barred[batch, tours[:, step - 1]] = np.inf
        tours[:, step] = (distances[tours[:, step - 1]] + barred).argmin(axis=1)
    return tours


class _LocalSearch:
    """A tour under improvement.

    A move turns the tour so that a given city comes first, prices every change that starts there
    at once, and makes the best if it gains. Reversing a stretch is priced in full, since on an
    asymmetric matrix it changes the length of every edge within.
    """

    def __init__(self, distances: Array, tour: Sequence[int]) -> None:
        self.distances = distances
        self.symmetric = np.array_equal(distances, distances.T)
        self.tour: Indices = np.array(tour, dtype=np.intp)

    def position_of(self, city: int) -> int:
        return int((self.tour == city).argmax())

    def descend(self, move: Callable[[int], bool], deadline: float = np.inf) -> bool:
        """Try the move at each city in turn until it gains at none. Whether it ever did."""
        count = len(self.tour)
        improved, city, failures = False, 0, 0
        while failures < count and time.monotonic() < deadline:
            if move(city):
                improved, failures = True, 0
            else:
                city, failures = (city + 1) % count, failures + 1
        return improved

    def two_opt(self, city: int) -> bool:
        """Reverse a stretch that starts just after `city`."""
        d, loop = self.distances, self._loop_from(city)
        edges = d[loop[:-1], loop[1:]]
        # Entry k reverses loop[1 : k + 3].
        gains = edges[0] + edges[2:] - d[city][loop[2:-1]] - d[loop[1]][loop[3:]]
        if not self.symmetric:
            gains += np.cumsum(edges[1:-1] - d[loop[2:-1], loop[1:-2]])
        best = int(gains.argmax())
        if not _is_real(gains[best], edges):
            return False
        loop[1 : best + 3] = loop[best + 2 : 0 : -1]
        self.tour = loop[:-1]
        return True

    def or_opt(self, city: int) -> bool:
        """Move up to three cities, from `city` on, to elsewhere in the tour, either way round."""
        d, tour = self.distances, self._loop_from(city)[:-1]
        edges = d[tour[:-1], tour[1:]]
        for size in range(1, min(_LONGEST_OR_OPT_SEGMENT, len(tour) - 2) + 1):
            segment, rest = tour[:size], tour[size:]
            saved = d[rest[-1], city] + edges[:size].sum() - d[rest[-1], rest[0]]
            for piece in (segment, segment[::-1])[: min(size, 2)]:
                within = d[piece[:-1], piece[1:]].sum()
                added = d[rest[:-1], piece[0]] + within + d[piece[-1]][rest[1:]] - edges[size:]
                best = int(added.argmin())
                if _is_real(saved - added[best], edges):
                    self.tour = np.concatenate([rest[: best + 1], piece, rest[best + 1 :]])
                    return True
        return False

    def _loop_from(self, city: int) -> Indices:
        """The tour from `city` round to `city` again. (n + 1,)"""
        at = self.position_of(city)
        return np.concatenate([self.tour[at:], self.tour[: at + 1]])


def _is_real(gain: float, edges: Array) -> bool:
    """Whether a gain is more than rounding error, on which a search could circle for ever."""
    return gain > 0 and gain > 1e-12 * np.abs(edges).sum()

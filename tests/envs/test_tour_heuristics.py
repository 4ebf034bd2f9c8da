import itertools

import numpy as np
import pytest

from seqrl_envs.problems.tour_heuristics import nearest_neighbour, polish, two_opt_restarts
from seqrl_envs.problems.tsp import load_tsp, tour_length
from shared_data import data_path


def neighbours(tour):
    """Every tour that is one 2-opt or Or-opt move away."""
    for start in range(len(tour)):
        turned = tour[start:] + tour[:start]
        for size in range(2, len(tour)):
            yield turned[:size][::-1] + turned[size:]
        for size, step in itertools.product((1, 2, 3), (1, -1)):
            piece, rest = turned[:size][::step], turned[size:]
            yield from (rest[:at] + piece + rest[at:] for at in range(1, len(rest)))


def test_nearest_neighbour_takes_the_best_start():
    # From city 0 it is 1 + 2 + 3 + 50; from 1 it is 1 + 4 + 3 + 5, by 1-0-2-3.
    distances = np.array([[0, 1, 4, 50], [1, 0, 2, 5], [4, 2, 0, 3], [50, 5, 3, 0]], dtype=float)
    assert nearest_neighbour(distances) == [1, 0, 2, 3]


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("cities", [3, 4, 5, 8, 13])
def test_polish_ends_at_a_local_optimum(cities, symmetric):
    rng = np.random.default_rng(cities)
    for _ in range(10):
        distances = rng.integers(0, 20, (cities, cities)) * (1 - np.eye(cities)) / 7
        distances = distances + distances.T if symmetric else distances
        start = rng.permutation(cities).tolist()
        tour = polish(distances, start)
        assert (sorted(tour), tour[0]) == (list(range(cities)), start[0])
        rivals = [tour_length(distances, other) for other in (start, *neighbours(tour))]
        assert tour_length(distances, tour) <= min(rivals) + 1e-9


def test_restarts_find_the_papers_optimum():
    problem = load_tsp(None)
    tour = two_opt_restarts(problem.distances, 0.5, np.random.default_rng(0))
    assert problem.score(tour) == pytest.approx(252.089, abs=5e-4)


def test_restarts_give_a_tour_with_no_time_at_all():
    tour = two_opt_restarts(load_tsp("random:30").distances, 0, np.random.default_rng(0))
    assert sorted(tour) == list(range(30))


def test_polish_brings_a_thousand_cities_near_their_optimum():
    problem = load_tsp(data_path("tsplib/pr1002.tsp"))
    greedy = nearest_neighbour(problem.distances)
    assert problem.score(polish(problem.distances, greedy)) < 1.07 * 259045 < problem.score(greedy)

"""The classical baselines beside A3C, and what each repair of the paper's agent gains.

python benchmarks/tours.py baselines FILE... [--seconds 60]
python benchmarks/tours.py repairs [FILE] [--seeds 3] [--evaluations 10000]
"""

import argparse
import csv
from pathlib import Path
from statistics import median

import numpy as np
import torch

from seqrl import Experiment
from seqrl.rllib import TourA3CConfig
from seqrl.study.connection import connected
from seqrl_envs import load_tsp
from seqrl_envs.problems.tour_heuristics import nearest_neighbour, two_opt_restarts

OPTIMA = Path(__file__).parents[2] / "shared" / "data" / "tsplib" / "optima.csv"
REPAIRS = {  # each adds to those above it
    "as written": {},
    "mask visited cities": {"tour.mask": True},
    "no epsilon-greedy": {"a3c.epsilon": 0},
    "true length, 64 tours against their mean": {
        "tour": {"reward": "length", "advantage": "shared", "random_start": True},
        "train.envs": 64,
    },
    "pointer head on the present city": {
        "tour.head": "pointer",
        "model": {"context": 1, "norm": "pre", "position": "rotary"},
    },
    "distance bias": {"tour.distance_bias": 2},
    "edge table": {"tour.edge_lr": 0.1},
    "annealed entropy": {"tour.temperature": 0.5, "tour.cycle": 12},
}


def gap(problem, length):
    with OPTIMA.open() as file:
        optima = {row["name"]: float(row["optimum"]) for row in csv.DictReader(file)}
    return f"{length / (optima | {'paper10': 252.0889})[problem.name] - 1:.2%}"


def baselines(options):
    for problem in map(load_tsp, options.files):
        rng = np.random.default_rng(0)
        tours = (
            nearest_neighbour(problem.distances),
            two_opt_restarts(problem.distances, options.seconds, rng),
        )
        print(problem.name, *(gap(problem, problem.score(tour)) for tour in tours), flush=True)


def repairs(options):
    problem = load_tsp(*options.files)
    experiment = Experiment.preset("paper-tsp-a3c").with_settings(
        {"evaluations": options.evaluations, "workers": 0}
    )
    with connected(None, ray_dashboard=False):
        for name, change in REPAIRS.items():
            experiment, best, greedy = experiment.with_settings(change), [], []
            for seed in range(options.seeds):
                config = TourA3CConfig().settings(experiment).settings({"seed": seed})
                algorithm = config.tours_of(problem).build_algo()
                while not algorithm.finished:
                    algorithm.train()
                best.append(algorithm.learner.best.length)
                greedy.append(algorithm.greedy_tour().length)
            print(
                f"| {name} | {gap(problem, median(best))} | {gap(problem, median(greedy))} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["baselines", "repairs"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--evaluations", type=int, default=10_000)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    {"baselines": baselines, "repairs": repairs}[arguments.suite](arguments)

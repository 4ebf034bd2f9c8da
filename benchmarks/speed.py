"""seqrl beside its peers on this machine. docs/performance.md gives the method."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from statistics import median

os.environ["OMP_NUM_THREADS"] = "1"

import speed_peers as peers
import torch
from ray import tune
from speed_peers import cpu_seconds

from seqrl import Experiment, Results, Study
from seqrl.rllib import PPOConfig
from seqrl.study.connection import connected

MLP = {"model.kind": "mlp", "model.context": 1, "model.normalise": False}
PPO = MLP | {"train.rollout": 128, "ppo.minibatches": 8}
DQN = MLP | {
    "train": {"envs": 1, "rollout": 4, "rounds": 128},
    "q": {
        "batch": 32,
        "updates": 1,
        "n_step": 1,
        "double": False,
        "dueling": False,
        "learning_starts": 100,
    },
}
DT = {
    "dt.precision": "fp32",
    "dt.max_timestep": 1000,
    "train.rounds": 1,
    "data": None,
    "evaluation.every": None,
}
RECALL = {"env": "popgym-RepeatPreviousHard-v0", "model.span": "band"}


class Meter(tune.Callback):
    """At each report: the trial's steps and return, and the CPU time of all our processes."""

    def __init__(self):
        self.marks = {}

    def on_trial_result(self, iteration, trials, trial, result, **info):
        if result["state"]["status"] == "running":
            mark = result["step"], cpu_seconds(children=True)
            self.marks.setdefault(result["trial"], []).append(mark)


def trials(preset, settings, rounds, dataset=None, **budget):
    """Runs them one at a time through Study, as `seqrl train` does. Gives steps per CPU second."""
    alone = {"cpus": os.cpu_count(), "evaluation.episodes": 1}
    experiment = Experiment.preset(preset).with_settings(settings | alone).with_budget(**budget)
    meter = Meter()
    with tempfile.TemporaryDirectory() as out:
        results = Study(experiment, seeds=rounds, callbacks=[meter], dataset=dataset).run(out)
        curves = results.curves
    spans = [(marks[0], marks[-1]) for marks in meter.marks.values()]
    return [(last[0] - first[0]) / (last[1] - first[1]) for first, last in spans], curves


def sampling(seconds):
    algorithm = PPOConfig().settings(PPO).build_algo()
    return peers.rate(lambda: algorithm.sample()[0].steps, seconds, children=True)


def time_to_recall(rounds):
    """CPU seconds until the last 100 episodes average 0.9."""
    speeds, curves = trials("recall-ppo", {}, rounds, steps=30_000)
    solved = curves[curves.return_mean >= 0.9].groupby("seed").step.min()
    return [solved.get(seed, float("inf")) / speed for seed, speed in enumerate(speeds)]


def sweep_efficiency():
    """Over the whole command, from starting Python to the finished report."""
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "seqrl",
            "sweep",
            "ppo",
            "--seeds",
            "24",
            "--seconds",
            "10",
        ]
        start = time.perf_counter()
        subprocess.run(
            [*command, "--set", "evaluation.episodes=10", "--out", out],
            check=True,
            stdout=sys.stderr,
        )
        wall = time.perf_counter() - start
        return Results(out).table.seconds.sum() / (os.cpu_count() * wall)


def measure(rounds, seconds, wanted):
    def each(function):
        return [function(seconds) for _ in range(rounds)]

    def ours(preset, settings, **more):
        return trials(preset, settings, rounds, seconds=seconds + 1.5, **more)[0]

    if wanted("ppo"):
        speeds = ours("ppo", PPO)
        yield "ppo_vs_sb3", speeds, each(peers.sb3_ppo)
        yield "ppo_vs_rllib", speeds, each(peers.rllib_ppo)
    if wanted("dqn"):
        speeds = ours("dqn", DQN)
        yield "dqn_vs_sb3", speeds, each(peers.sb3_dqn)
        yield "dqn_vs_rllib", speeds, each(peers.rllib_dqn)
    if wanted("sampling"):
        yield "sampling_vs_rllib", each(sampling), each(peers.rllib_sampling)
    if wanted("dt"):
        yield (
            "dt_vs_transformers",
            ours("thesis-dt", DT, dataset=peers.hopper_shaped()),
            each(peers.transformers_dt),
        )
    if wanted("memory"):
        times = time_to_recall(rounds)
        # In a quick run the peer is stopped at 6 times our time, which then is a lower bound.
        limit = (6 if rounds == 1 else 30) * median(times)
        yield (
            "memory_vs_recurrent_ppo",
            list(map(partial(peers.recurrent_ppo, limit), range(rounds))),
            times,
        )
    if wanted("context"):
        short, long = (ours("recall-ppo", RECALL | {"model.context": k}) for k in (4, 64))
        yield "context_64_vs_4", short, long


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one short round")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", help="some of ppo,dqn,sampling,dt,memory,context,sweep")
    options = parser.parse_args()
    torch.set_num_threads(1)
    result_stream, report, details = os.fdopen(os.dup(1), "w"), {}, {}
    os.dup2(2, 1)  # the peers print

    def wanted(name):
        return not options.only or name in options.only.split(",")

    with connected("local", ray_dashboard=False):
        for key, above, below in measure(*((1, 2) if options.quick else (3, 3)), wanted):
            ratios = [a / b for a, b in zip(above, below, strict=True)]
            report[key] = median(ratios)
            details[key] = {
                "low": min(ratios),
                "high": max(ratios),
                "ratio_of": [median(above), median(below)],
            }
    if wanted("sweep"):
        report["sweep_efficiency"] = sweep_efficiency()
    lines = [
        f"{key:26}{value:7.2f}  {json.dumps(details.get(key, ''))}" for key, value in report.items()
    ]
    print(
        json.dumps(report | {"spread": details}) if options.json else "\n".join(lines),
        file=result_stream,
        flush=True,
    )

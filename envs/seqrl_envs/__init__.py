"""Gymnasium environments and search problems. Imports neither torch nor Ray."""

import gymnasium

from seqrl_envs.append import AppendEnv
from seqrl_envs.errors import InputError
from seqrl_envs.problem import Problem, Solution
from seqrl_envs.problems.tsp import load_tsp

__all__ = ["AppendEnv", "InputError", "Problem", "Solution", "load_tsp"]

gymnasium.register(
    "seqrl/Append-v0",
    entry_point="seqrl_envs.append:AppendEnv",
    vector_entry_point="seqrl_envs.append:make_append_batch",
)
gymnasium.register("seqrl/Compose-v0", entry_point="seqrl_envs.compose:ComposeEnv")
gymnasium.register("seqrl/Trading-v0", entry_point="seqrl_envs.trading:TradingEnv")

"""Run a grid of settings over seeds, or search ranges of them, and compare the cells."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from seqrl.cli.running import Outcome, Parser, run_and_exit
from seqrl.cli.settings import (
    add_train_flags,
    assignments,
    experiment_from,
    parse_value,
    parse_values,
    split_pair,
)
from seqrl.cli.summary import whole_study

if TYPE_CHECKING:
    from seqrl.report.results import Results
    from seqrl.study.study import Study

Epilogue = Callable[["Results"], str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("preset", metavar="PRESET", help="`seqrl presets` lists them")
    _add_flags(parser)


def run(options: argparse.Namespace) -> Outcome:
    from seqrl.config.experiment import Experiment
    from seqrl.study.study import Study

    return _run(Study(Experiment.preset(options.preset)), options)


def run_script(
    study: "Study", arguments: Sequence[str], epilogue: Epilogue | None = None
) -> NoReturn:
    parser = Parser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--preset", metavar="NAME", help="in place of the script's own settings")
    _add_flags(parser)
    options = parser.parse_args(arguments)
    run_and_exit(lambda: _run(study, options, Path(parser.prog).stem, epilogue))


def _add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--grid", action="append", default=[], metavar="KEY=A,B", help="values to try")
    add("--seeds", type=int, metavar="N", help="trials in each cell")
    add("--range", action="append", default=[], metavar="KEY=LOW:HIGH[:log]", help="to draw from")
    add("--samples", type=int, metavar="N", help="draws from the ranges (20)")
    add("--sampler", metavar="random|optuna")
    add("--early-stopping", action="store_true", default=None, help="stop the worse cells (ASHA)")
    add_train_flags(parser)


def _run(
    study: "Study",
    options: argparse.Namespace,
    name: str | None = None,
    epilogue: Epilogue | None = None,
) -> Outcome:
    from seqrl.config.experiment import Experiment
    from seqrl.study.study import Study
    from seqrl_envs.errors import InputError

    base = Experiment.preset(options.preset) if options.preset else study.experiment
    grid = [split_pair(pair, "--grid") for pair in options.grid]
    if len(dict(grid)) < len(grid):
        raise InputError("--grid names a key twice; list its values once, as KEY=A,B")
    ranges = {
        k: [*map(parse_value, v.split(":"))]
        for k, v in (split_pair(p, "--range") for p in options.range)
    }
    # A flag that fixes a setting takes it out of the script's own grid.
    fixed = {
        *assignments(options.set),
        *ranges,
        *(k for k in study.grid if vars(options).get(k) is not None),
    }
    extras = study._options()
    extras |= {
        key: vars(options)[key]
        for key in ("samples", "sampler", "early_stopping")
        if vars(options)[key] is not None
    }
    extras |= {"ranges": extras["ranges"] | ranges, "name": extras["name"] or name}
    results = Study(
        experiment_from(base, options),
        {k: v for k, v in study.grid.items() if k not in fixed}
        | {k: parse_values(v) for k, v in grid},
        study.seeds if options.seeds is None else options.seeds,
        **extras,
    ).run(options.out, address=options.address, dashboard=options.dashboard)
    text, code = whole_study(results, options)
    return Outcome(
        f"{text}\n\n{epilogue(results)}" if epilogue and not options.json else text, code
    )

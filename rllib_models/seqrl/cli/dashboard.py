"""Serve a live, read-only view of the runs in a folder, on loopback."""

import argparse
import sys
import threading
from pathlib import Path

from seqrl.cli.running import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="?", type=Path, default=Path("runs"), metavar="RUNS")
    parser.add_argument("--port", type=int, metavar="P", help="by default 8266, or any free one")


def run(options: argparse.Namespace) -> Outcome:
    from seqrl.report.dashboard import serving

    with serving(options.runs, options.port) as address:
        print(f"Dashboard: {address}", file=sys.stderr, flush=True)
        threading.Event().wait()
    return Outcome("")

"""Run a command, and print its time and the memory of all its processes in each tenth of the run.

python benchmarks/footprint.py seqrl train ppo --seconds 1200
"""

import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil


def megabytes(process):
    """Proportional set size, which counts a shared page once."""
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total / 1e6


if __name__ == "__main__":
    start, samples = time.perf_counter(), []
    command = psutil.Popen(sys.argv[1:])
    while command.poll() is None:
        with suppress(psutil.Error):
            samples.append(megabytes(command))
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            command.wait(timeout=2)
    tenths = [round(part.max()) for part in np.array_split(samples, min(10, len(samples)))]
    print(f"{time.perf_counter() - start:.0f} s; peak MB in each tenth: {tenths}")
    sys.exit(command.returncode)

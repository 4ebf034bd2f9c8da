"""Work per CPU second, for speed.py and scaling.py."""

import time
from contextlib import suppress

import psutil


def cpu_seconds(children):
    """With `children`, of Ray's processes too. A peer that needs no Ray isn't charged for them."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True) if children else ():
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])  # with those of its children that have ended
    return total


def rate(work, seconds, children=False):
    """`work` gives the steps that it took. Its first call warms up."""
    work()
    steps, start, deadline = 0, cpu_seconds(children), time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        steps += work()
    return steps / (cpu_seconds(children) - start)

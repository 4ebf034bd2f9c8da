"""How much faster 8 workers search than 1, when each call sleeps for a second."""

import tempfile
import time

import seqrl


def slow(sequence):
    time.sleep(1)
    return sum(sequence)


if __name__ == "__main__":
    problem, rates = seqrl.Problem.sequence(slow, length=16, values=4, goal="max"), {}
    for workers, evaluations in ((1, 20), (8, 160)):
        with tempfile.TemporaryDirectory() as out:
            best = seqrl.search(problem, evaluations=evaluations, workers=workers, out=out)
        rates[workers] = best.evaluations / best.seconds
    print(f"{rates[8] / rates[1]:.2f} times as many evaluations a second")

"""How often `compare` finds a difference between two pretended configurations, drawn from one pool of real runs.

    python tests/benchmarks/compare.py HISTORY [--trials N] [--runs N]

HISTORY is anything that `evolog import` reads. Each trial draws two sets of runs, without replacement, and adds so
many standard deviations of the pool's final scores to every score of one. `interval` is how often the
interval alone leaves out 0.5. Exit status 1 unless at most 5% differ with no shift, and 80% or more with 2.5.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path
from random import Random
from statistics import stdev

from msgspec.structs import replace

from evolog.analysis.comparison import compare
from evolog.engine.exchange.histories.importing import import_runs
from evolog.engine.experiments.traces import read_traces
from evolog.eventlog.reader import Log


def pretended(trace, generator, shift):
    """Only its new bests and its last candidate are kept, which changes no final score."""
    steps = [*trace.improvements(), trace.steps[-1]]
    steps = [step if step.score is None else replace(step, score=step.score + shift) for step in steps]
    return replace(trace, steps=steps, settings=trace.settings | {"models": [generator]})


def rates(pool, shift, trials, runs):
    rng, declared, apart = Random(0), 0, 0
    sides = [[pretended(trace, name, by) for trace in pool] for name, by in (("plain", 0), ("shifted", shift))]
    for _ in range(trials):
        drawn = rng.sample(range(len(pool)), 2 * runs)
        (found,) = compare([sides[place % 2][each] for place, each in enumerate(drawn)]).comparisons
        declared += found.verdict in ("better", "worse")
        apart += not found.interval[0] <= 0.5 <= found.interval[1]
    return declared / trials, apart / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("history", type=Path)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=5)
    given, found = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        import_runs(given.history, db := Path(folder) / "evolog.db")
        with Log(db) as log:
            pool = read_traces(log)
    deviation = stdev(trace.best() for trace in pool)
    print(f"{len(pool)} runs, standard deviation {deviation:.4g}\nshift  declared different  interval")
    for shift in (0, 1, 2.5):
        found[shift], apart = rates(pool, shift * deviation, given.trials, given.runs)
        error = 1.96 * math.sqrt(found[shift] * (1 - found[shift]) / given.trials)
        print(f"{shift:5}  {found[shift]:11.1%} ± {error:.1%}  {apart:8.1%}", flush=True)
    return found[0] > 0.05 + 1.96 * math.sqrt(0.05 * 0.95 / given.trials) or found[2.5] < 0.8


if __name__ == "__main__":
    sys.exit(main())

"""What deciding costs at candidate 20,000 against candidate 1,000, for every search method.

    python tests/benchmarks/decisions.py [METHOD ...] [--candidates N] [--set KEY=VALUE]

The real engine runs with a scripted model, a scripted score and 8 candidates in flight. In `climb` the score rises for
ever, which deepens trees and moves ranges; in `stall` it soon stops rising, which heaps children on few parents.
Times are CPU microseconds per candidate: the median of 20 blocks of 20 candidates. `loop` is all of `decide` and the
fold, prompts included, and `method` is the part spent in the search method. Exit status 1 if either more than doubles.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine import loop
from evolog.engine.fold import Fold
from evolog.engine.overrides import parse_assignment
from evolog.engine.registry import SEARCH_METHODS, built_in
from evolog.engine.search.method import SearchMethod
from support.landscapes import rough, wanderer, world

EARLY, BLOCK, BLOCKS = 1000, 20, 20
HOOKS = ("choose", "act", "chosen", "settled", "changed", "answered", "computed", "observe")
WORLDS = {"climb": rough, "stall": lambda trial: (x := rough(trial)) and -abs(x - 3)}


class Meter:
    """CPU time by block of candidates, in the two stretches that are compared."""

    def __init__(self, late):
        self.stretches = [range(at // BLOCK - BLOCKS // 2, at // BLOCK + BLOCKS // 2) for at in (EARLY, late)]
        self.spent = {block: 0 for stretch in self.stretches for block in stretch}

    def around(self, function, run_of):
        def timed(*given):
            block = len(run_of(*given).candidates) // BLOCK
            if block not in self.spent:
                return function(*given)
            began = time.thread_time_ns()
            result = function(*given)
            self.spent[block] += time.thread_time_ns() - began
            return result

        return timed

    def result(self):
        return [median(self.spent[block] for block in stretch) / BLOCK / 1000 for stretch in self.stretches]


def measure(search, score, late, settings):
    whole, own, method = Meter(late), Meter(late), built_in(search)
    with ExitStack() as stack:
        stack.enter_context(patch.object(loop, "decide", whole.around(loop.decide, lambda fold: fold.run)))
        stack.enter_context(patch.object(Fold, "apply", whole.around(Fold.apply, lambda fold, record: fold.run)))
        for hook in [each for each in HOOKS if getattr(method, each) is not getattr(SearchMethod, each)]:
            timed = own.around(getattr(method, hook), lambda policy, run, *rest: run)
            stack.enter_context(patch.object(method, hook, timed))
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None))
        stack.enter_context(patch.dict(os.environ, XDG_STATE_HOME=folder, XDG_CONFIG_HOME=folder))
        budget = late + BLOCK * BLOCKS // 2
        scripted = world(score, wanderer(Random(0)), jitter=3)
        run = scripted.run(Path(folder) / "evolog.db", search=search, budget=budget, workers=8, **settings)
    assert run.usage.proposed == budget, run.reason
    return whole.result(), own.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", default=list(SEARCH_METHODS))
    parser.add_argument("--candidates", type=int, default=20_000)
    parser.add_argument("--set", action="append", default=[], type=parse_assignment)
    given, worst = parser.parse_args(), 0
    print("method      world   loop: early   late  ratio   method: early   late  ratio")
    for search in given.methods:
        for name, score in WORLDS.items():
            (a, b), (c, d) = measure(search, score, given.candidates, dict(given.set))
            print(f"{search:12}{name:7}{a:12.0f}{b:7.0f}{b / a:7.2f}{c:16.0f}{d:7.0f}{d / c:7.2f}", flush=True)
            worst = max(worst, b / a, d / c)
    return worst > 2


if __name__ == "__main__":
    sys.exit(main())

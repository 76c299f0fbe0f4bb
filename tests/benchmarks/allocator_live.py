"""`adaptive` against `full` in live runs of bundled tasks, with `mutate` and the real sandbox.

    python tests/benchmarks/allocator_live.py binpack:120 polyomino:30 [--seeds 10] [--search best-of-n]

For each seed, `full` gets that many candidates. `adaptive` then goes on until it has run as many cases.
A crash ends an evaluation at once, so it counts as one case. The final re-check is left out of both.
"""

import argparse
import asyncio
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from scipy import stats

from evolog.engine.runs import launch
from evolog.eventlog import events as ev


class Point(NamedTuple):
    """What a run has spent, and its best merit."""

    full: int = 0
    cases: int = 0
    seconds: float = 0.0
    merit: float = -float("inf")


class Trace:
    def __init__(self):
        self.points, self.asked, self.shown = [Point()], {}, {}

    def follow(self, run, records):
        for event in (record.event for record in records):
            last = self.points[-1]
            if isinstance(event, ev.EvaluationRequested):
                before = self.shown.get(event.candidate, 0)
                self.asked[event.candidate] = len(event.cases) if event.cases else run.task.cases - before
                self.shown[event.candidate] = before + self.asked[event.candidate]
            elif isinstance(event, ev.EvaluationFinished) and event.reason != "re-check":
                cases = self.asked[event.candidate] if event.status in ("scored", "invalid") else 1
                ranked = event.kind == "full" and event.score is not None
                merit = max(last.merit, run.merit(event.score)) if ranked else last.merit
                full = last.full + (event.kind == "full")
                self.points.append(Point(full, last.cases + cases, last.seconds + event.seconds, merit))

    def reaching(self, merit):
        """A run that never got there is charged all that it spent."""
        return next((point for point in self.points if point.merit >= merit), self.points[-1])

    def merit_within(self, what, most):
        return max(point.merit for point in self.points if getattr(point, what) <= most)


async def traced(task, given, db, most_cases=None):
    trace = Trace()
    async with launch.start(task, {"workers": 1, "genes": "off"} | given, db=db) as engine:

        def observe(run, records):
            trace.follow(run, records)
            if most_cases and trace.points[-1].cases >= most_cases:
                engine.interrupt("It has done as much work as `full`.")

        await engine.run(observe)
    return trace


def pair_of(task, budget, search, db, seed):
    given = {"seed": seed, "search": search}
    full = asyncio.run(traced(task, given | {"allocator": "full", "budget": budget}, db))
    given |= {"allocator": "adaptive", "budget": 20 * budget}
    return full, asyncio.run(traced(task, given, db, full.points[-1].cases))


def report(label, pairs):
    print(f"{label}, {len(pairs)} seeds")
    ends = [full.points[-1] for full, _ in pairs]
    theirs = [full.reaching(end.merit) for (full, _), end in zip(pairs, ends, strict=True)]
    ours = [raced.reaching(end.merit) for (_, raced), end in zip(pairs, ends, strict=True)]
    reached = sum(point.merit >= end.merit for point, end in zip(ours, ends, strict=True))
    print(f"  adaptive reached the final score of full in {reached}")
    for what in ("full", "cases", "seconds"):
        whole, slow, quick = (fmean(getattr(point, what) for point in points) for points in (ends, theirs, ours))
        print(f"  {what:8} to reach it: {slow:.1f} -> {quick:.1f} ({quick / slow - 1:+.0%}); full's whole {whole:.1f}")
    for what in ("cases", "seconds"):
        limits = [min(getattr(trace.points[-1], what) for trace in pair) for pair in pairs]
        merits = [
            [trace.merit_within(what, limit) for trace in pair] for pair, limit in zip(pairs, limits, strict=True)
        ]
        before, after = map(fmean, zip(*merits, strict=True))
        gains = [raced - full for full, raced in merits]
        reach = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
        print(
            f"  score at equal {what}: {before:.4f} -> {after:.4f} (gain {fmean(gains):+.4f} ± {reach:.4f};"
            f" better in {sum(gain > 0 for gain in gains)}, worse in {sum(gain < 0 for gain in gains)})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", metavar="TASK:BUDGET")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--search", default="best-of-n")
    parser.add_argument("--jobs", type=int, default=1, help="seeds to run at once")
    parser.add_argument("--db", type=Path, help="keep the runs in this log")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(arguments.jobs) as pool:
        db = arguments.db or Path(folder) / "live.db"
        for task, budget in (each.split(":") for each in arguments.tasks):
            pairs = pool.map(partial(pair_of, task, int(budget), arguments.search, db), range(arguments.seeds))
            report(f"{task}, {budget} candidates", list(pairs))


if __name__ == "__main__":
    main()

"""The default: every candidate in full, until the run's own timings show that racing would pay."""

import math
from random import Random
from statistics import median
from typing import ClassVar

from ....eventlog import events as ev
from ...state.state import State, Work
from .adaptive import MIN_CASES, Adaptive
from .allocator import in_full
from .probes import cases_seen, fixed_probe

TIMING, ON, OFF = "timing", "racing on", "racing off"
SEARCHES = ("auto", "best-of-n", "greedy")
"""They build only on the best of the run or of a line, and so lose next to nothing with the others' scores."""
SLOW = 0.5
"""Seconds. A quicker evaluation is not worth splitting, and then a seed always gives the same run."""
SAMPLE = 5
"""Evaluations behind each median."""
SPLIT = 0.1
"""The share of the cases in the first part of a timed evaluation."""
MAX_LOOK_COST = 1 / 8
"""A look's fixed cost, as a share of all the cases, beyond which a race of about four looks saves little."""


class AsNeeded(Adaptive):
    name: ClassVar[str] = "as-needed"
    phase: str = ""
    durations: list[float] = []
    """Of the latest whole evaluations."""
    overheads: list[float] = []
    """The fixed cost of each timed evaluation, in cases."""
    look: int = 0

    def notes(self, run: State) -> list[str]:
        return []

    def allocate(self, run: State, work: Work, rng: Random) -> ev.Allocated:
        if self.phase == ON and _suits(run):
            return super().allocate(run, work, rng)
        if self.phase == TIMING and _suits(run) and (probe := fixed_probe(run, work, SPLIT, staged=False)):
            return ev.Allocated(work.candidate, "partial", "timing a few of the cases", "warm-up", *probe)
        return in_full(work, "every candidate is evaluated in full")

    def act(self, run: State, rng: Random) -> ev.Event | None:
        if not _suits(run):
            return None
        usage = run.usage
        if not self.phase and len(self.durations) == SAMPLE:
            if (usual := median(self.durations)) >= SLOW and usage.evaluation_seconds > usage.call_seconds:
                times = f"evaluations have taken {usage.evaluation_seconds:.1f} s and models {usage.call_seconds:.1f} s"
                return ev.PolicyChanged(self.name, TIMING, f"{times}, at {usual:.1f} s an evaluation")
        elif self.phase == TIMING and len(self.overheads) == SAMPLE:
            overhead = median(self.overheads)
            cost = f"starting an evaluation costs as much as {overhead:.1f} of the {run.task.cases} cases"
            if overhead > MAX_LOOK_COST * run.task.cases:
                return ev.PolicyChanged(self.name, OFF, f"{cost}, so stopping early would save no time")
            look = {"look": math.ceil(2 * overhead)}
            return ev.PolicyChanged(self.name, ON, f"{cost}, so candidates are now raced case by case", look)
        return super().act(run, rng) if self.phase == ON else None

    def min_look(self) -> int:
        return max(self.look, self.options.look)

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if change.change in (TIMING, ON, OFF):
            self.phase, self.look = change.change, change.detail.get("look", 0)
        super().changed(run, change)

    def observe(self, run: State, event: ev.Event) -> None:
        if self.phase == OFF or run.task.cases < MIN_CASES:
            return
        super().observe(run, event)
        if isinstance(event, ev.EvaluationFinished) and event.kind == "full" and event.score is not None:
            results = run.work[event.candidate].results if event.candidate in run.work else []
            if len(results) == 1:
                self.durations = [*self.durations, event.seconds][-SAMPLE:]
            elif len(results) == 2 and results[0].kind == "partial" and len(self.overheads) < SAMPLE:
                self.overheads.append(_overhead(run, *results))


def _overhead(run: State, first: ev.EvaluationFinished, rest: ev.EvaluationFinished) -> float:
    """From two parts of one program's evaluation, so that it does not matter how quick the program is."""
    few, cases = len(cases_seen(run, first)), run.task.cases
    if rest.seconds <= first.seconds:
        return float(cases)
    per_case = (rest.seconds - first.seconds) / max(1, cases - 2 * few)
    return min(max(0.0, first.seconds / per_case - few), float(cases))


def _suits(run: State) -> bool:
    """Under `max_evals` alone, each evaluation saved would buy further model calls that nothing bounds."""
    settings = run.settings
    rules = (settings.budget, settings.max_cost, settings.max_time)
    unbounded = settings.max_evals is not None and rules == (None, None, None) and settings.prompted
    return run.task.cases >= MIN_CASES and settings.search in SEARCHES and not unbounded

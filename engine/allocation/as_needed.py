"""The default: every candidate in full, until the run's own record shows that racing would pay."""

from random import Random
from statistics import median
from typing import ClassVar

from ...eventlog import events as ev
from ..state import State, Work
from .adaptive import BREEDS_WIDELY, FEWEST_CASES, Adaptive
from .allocator import in_full

ON, OFF = "racing on", "racing off"
FIRST_CANDIDATES = 3
"""Scored before the times are compared."""
SAMPLE = 7
"""Timings of each kind that say whether a first look is cheap."""
DEAREST_LOOK = 0.5
"""Of a whole evaluation. Beyond it most of the time does not go on the cases, and each look pays for it again."""


class AsNeeded(Adaptive):
    name: ClassVar[str] = "as-needed"
    racing: bool | None = None
    """None until it first begins, and False once it has been found not to pay."""
    wholes: list[float] = []
    """Seconds of the latest evaluations that ran all cases at once."""
    looks: list[float] = []
    """Seconds of the earliest first looks."""

    def notes(self, run: State) -> list[str]:
        return []

    def allocate(self, run: State, work: Work, rng: Random) -> ev.Allocated:
        if self.racing and _suits(run):
            return super().allocate(run, work, rng)
        return in_full(work, "every candidate is evaluated in full")

    def act(self, run: State, rng: Random) -> ev.Event | None:
        if not _suits(run) or self.racing is False:
            return None
        usage = run.usage
        if not self.racing:
            if len(self.wholes) < FIRST_CANDIDATES or usage.evaluation_seconds <= usage.call_seconds:
                return None
            times = f"evaluations have taken {usage.evaluation_seconds:.1f} s and models {usage.call_seconds:.1f} s"
            return ev.PolicyChanged(self.name, ON, f"{times}, so candidates are now raced case by case")
        if len(self.looks) == SAMPLE and (look := median(self.looks)) > DEAREST_LOOK * (whole := median(self.wholes)):
            reason = f"a few cases take {look:.2g} s and all of them {whole:.2g} s, so stopping early saves no time"
            return ev.PolicyChanged(self.name, OFF, reason)
        return super().act(run, rng)

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if change.change in (ON, OFF):
            self.racing = change.change == ON and bool(self.wholes)
        super().changed(run, change)

    def observe(self, run: State, event: ev.Event) -> None:
        super().observe(run, event)
        if not isinstance(event, ev.EvaluationFinished) or event.score is None:
            return
        if (work := run.work.get(event.candidate)) and len(work.results) == 1:
            if event.kind == "full":
                self.wholes = [*self.wholes, event.seconds][-SAMPLE:]
            elif len(self.looks) < SAMPLE:
                self.looks.append(event.seconds)


def _suits(run: State) -> bool:
    """Under `max_evals` alone, each evaluation saved would buy further model calls that nothing bounds."""
    settings = run.settings
    rules = (settings.budget, settings.max_cost, settings.max_time)
    unbounded = settings.max_evals is not None and rules == (None, None, None) and not settings.only_mutate
    return run.task.cases >= FEWEST_CASES and settings.search not in BREEDS_WIDELY and not unbounded

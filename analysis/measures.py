"""The one number by which a run is compared, taken where all runs have had the same means."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..words import counted
from .curves import Curve, against_dollars, progress
from .traces import Step, Trace

_LIMITS = ("budget", "max_evals", "max_cost", "max_time")
_OWN_ENDS = ("target", "saturated", "no signal", "search", "model", "patience")
"""A run that ended by one of these rules would have found no more with a larger budget, or did not want to."""


class Measure(msgspec.Struct, frozen=True):
    by: Literal["candidates", "cost", "area"] = "candidates"
    """The best score after `limit` candidates, or after `limit` dollars, or its mean over those dollars."""
    limit: float | None = None
    """None counts all of each run."""
    floor: float | None = None
    """What stands for the score of a run that has none yet, in an area."""

    def fitted_to(self, runs: Sequence[Trace]) -> "Measure":
        """With the limit that these runs allow, unless the user has set one."""
        if self.by == "candidates":
            return self if self.limit is not None else replace(self, limit=_common_length(runs))
        firsts = [bests[0].score for trace in runs if (bests := trace.improvements())]
        floor = min((each for each in firsts if each is not None), key=runs[0].merit, default=None) if runs else None
        return replace(self, limit=_common_cost(runs) if self.limit is None else self.limit, floor=floor)

    def applies_to(self, trace: Trace) -> bool:
        if self.limit is None or self.by != "candidates":
            return trace.has_ended or trace.cost >= (self.limit or math.inf)
        return trace.proposed >= self.limit or (trace.has_ended and trace.ended_by in _OWN_ENDS)

    def counts(self, step: Step) -> bool:
        used = step.proposed if self.by == "candidates" else step.cost
        return self.limit is None or used <= self.limit * (1 + 1e-9)

    def curve(self, trace: Trace) -> Curve:
        return progress(trace, self.limit) if self.by == "candidates" else against_dollars(trace, self.limit)

    def of(self, trace: Trace) -> float | None:
        if not (curve := self.curve(trace)):
            return None
        if self.by != "area" or not self.limit or self.floor is None:
            return curve[-1][1]
        steps = pairwise([(0.0, self.floor), *curve, (self.limit, 0.0)])
        return math.fsum(score * ((end - start) / self.limit) for (start, score), (end, _) in steps)

    @property
    def why_not(self) -> str:
        """Of the runs to which it does not apply."""
        whole = self.limit is None or self.by != "candidates"
        return "They have not finished" if whole else f"They stopped short of {self._limit}"

    @property
    def title(self) -> str:
        if self.by == "area":
            return f"mean best score over the first {self._limit}"
        return f"final scores after {self._limit}"

    def notes(self, runs: Sequence[Trace]) -> list[str]:
        if self.limit is None:
            lengths = sorted({trace.proposed for trace in runs})
            unequal = f"the runs had the same limits, which allowed {lengths[0]:,} to {lengths[-1]:,}" if runs else ""
            return [f"{unequal} candidates. --budget N compares them at equal candidates."] * (len(lengths) > 1)
        used = [trace.proposed if self.by == "candidates" else trace.cost for trace in runs]
        total, notes = counted(len(runs), "run"), []
        if longer := sum(each > self.limit * (1 + 1e-9) for each in used):
            upto = f"candidate {self.limit:,.0f}" if self.by == "candidates" else self._limit
            notes += [
                f"so that budgets are equal, each run counts only up to {upto}. That cuts {longer:,} of {total} short."
            ]
        if self.by != "candidates" and (shorter := sum(each < 0.9 * self.limit for each in used)):
            notes += [f"{shorter:,} of {total} ended having spent less, and keep their last score up to {self._limit}."]
        return notes

    @property
    def _limit(self) -> str:
        if self.limit is None:
            return "the same limits"
        return counted(int(self.limit), "candidate") if self.by == "candidates" else f"${self.limit:,.4g}"


FINAL_SCORE = Measure()


def _common_length(runs: Sequence[Trace]) -> int | None:
    """The shortest budget, unless it is under half the usual one. Unfinished runs set it only if none has ended.

    There is none if the same limit on money, time or evaluations ended every run.
    """
    ended = [trace for trace in runs if trace.has_ended]
    limits = {tuple(trace.settings.get(key) for key in _LIMITS) for trace in ended}
    rules = {trace.ended_by for trace in ended}.difference(_OWN_ENDS)
    if len(limits) == 1 and any(next(iter(limits))[1:]) and len(rules) <= 1 and "budget" not in rules:
        return None
    lengths = [
        trace.settings.get("budget") if trace.ended_by in _OWN_ENDS and ended else trace.proposed
        for trace in ended or runs
    ]
    known = [each for each in lengths if each] or [max((trace.proposed for trace in runs), default=0)]
    return min(each for each in known if 2 * each >= median_low(known))


def _common_cost(runs: Sequence[Trace]) -> float:
    """The least that a run had spent when a limit ended it. A run that is free, or stopped by itself, sets none."""
    paid = [trace for trace in runs if trace.cost]
    limited = [trace.cost for trace in paid if trace.has_ended and trace.ended_by not in _OWN_ENDS]
    ended = [trace.cost for trace in paid if trace.has_ended]
    return min(limited, default=max(ended, default=min((trace.cost for trace in paid), default=0.0)))

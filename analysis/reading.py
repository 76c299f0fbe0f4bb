"""What one run's scores say so far. It takes one verdict at a time, at a cost that does not grow with the run."""

from bisect import bisect_right
from itertools import takewhile
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..eventlog.events.diagnoses import Regime
from .judgement import Judge
from .similarity import Variety
from .traces import Trace

Reading = Literal["early", "rising", "stalled", "saturated", "flat", "barren"]
NO_SIGNAL = ("flat", "barren")
"""`flat`: nearly every program gets the same score. `barren`: hardly any new program gets a score."""

MIN_CANDIDATES = 12
"""Candidates before anything is said, unless the maximum is reached."""
TIED = 0.9
USABLE = 0.1
NEAR_MAXIMUM = 0.01
CLEAR_GAIN = 0.05
STEADY_GAIN = 0.01
STEADY_RECORDS = 3
"""Draws from one distribution set this many records in the last third of a run less than once in a hundred."""
SIMILARITY_WORDS = {
    "unknown": "and without their code it is unknown whether they differ",
    "copies": "and they are one program but for comments and names",
    "near-copies": "though they differ, if only by small edits",
    "different": "though the programs really differ",
}
STALL = 1 / 6
"""A run that has gone this share of its length without a gain, and `MIN_CANDIDATES`, is not rising."""
WINDOW = 40
_KEPT_RECORDS = 256
_ROUNDING = Judge()


class Progress(msgspec.Struct):
    """Scores come as merits, so that more is better."""

    maximum: float | None = None
    """The best possible merit."""
    judge: Judge = Judge()
    proposed: int = 0
    scored: int = 0
    repeated: int = 0
    failed: int = 0
    first: float | None = None
    records: list[tuple[int, float]] = []
    """The latest new bests, each after how many candidates."""
    momentum: float = 0.0
    """The sum of the fourth powers of those numbers of candidates, in which the latest gains weigh the most."""
    recent: list[float | None] = []
    """The merits of the latest candidates."""
    commonest: float | None = None
    tied: int = 0
    """Candidates with the `commonest` merit. It is exact enough whenever that merit is in the majority."""
    lead: int = 0
    noise: float = 0.0
    measured: int = 0

    @classmethod
    def of(cls, trace: Trace, within: float = float("inf")) -> "Progress":
        maximum = trace.task.max_score
        progress = cls(None if maximum is None else trace.merit(maximum), replace(trace.judge, direction="maximize"))
        for step in takewhile(lambda each: each.proposed <= within, trace.steps):
            merit = None if step.score is None else trace.merit(step.score)
            free = step.proposed == progress.proposed
            progress.add(step.status, merit, step.spread, free, eligible=not step.passed_over)
        return progress

    def add(
        self,
        status: str,
        merit: float | None,
        spread: float | None = None,
        initial: bool = False,
        *,
        eligible: bool = True,
    ) -> None:
        """Take in a verdict.

        An `initial` one, like any that costs no budget, can set a record and is not counted as a candidate. One that
        is not `eligible` showed no gain when it was measured again.
        """
        if not initial:
            self.proposed += 1
            self.repeated += status == "duplicate"
            self.failed += merit is None and status not in ("duplicate", "discarded")
            self.recent.append(merit)
            del self.recent[:-WINDOW]
        if spread is not None:
            self.measured += 1
            self.noise += (spread - self.noise) / self.measured
        if merit is None:
            return
        if self.best is None or (eligible and self.judge.improves(merit, self.best)):
            if self.first is None:
                self.first = merit
            elif self.records[-1][0] < self.proposed:  # Tuning a new best further is no new sign of life.
                self.momentum += float(self.proposed) ** 4
            self.records.append((self.proposed, merit))
            if len(self.records) > _KEPT_RECORDS:
                del self.records[1:-1:2]
        if not initial:
            self.scored += 1
            if not self.lead and not self.ties(merit, self.commonest):  # Boyer and Moore's majority vote.
                self.commonest, self.tied = merit, 0
            tie = self.ties(merit, self.commonest)
            self.lead += 1 if tie else -1
            self.tied += tie

    def ties(self, merit: float | None, other: float | None) -> bool:
        """Equal but for rounding, whatever the least gain that the user cares for."""
        return merit is not None and other is not None and _ROUNDING.ties(merit, other)

    def withdraw(self) -> None:
        """Forget the best, which did not hold when it was measured again."""
        if self.records:
            self.momentum = max(0.0, self.momentum - float(self.records.pop()[0]) ** 4)
            self.first = self.first if self.records else None

    @property
    def best(self) -> float | None:
        return self.records[-1][1] if self.records else None

    @property
    def gain(self) -> float:
        return 0.0 if self.best is None or self.first is None else self.best - self.first

    @property
    def idle(self) -> int:
        """Candidates since the last new best."""
        return self.proposed - (self.records[-1][0] if self.records else 0)

    @property
    def is_stuck(self) -> bool:
        return self.idle > max(MIN_CANDIDATES, STALL * self.proposed)

    def late(self) -> tuple[int, float]:
        """The new bests of the last third of the run, and what they gained."""
        if not self.records:
            return 0, 0.0
        before = max(1, bisect_right(self.records, self.proposed * 2 / 3, key=lambda record: record[0]))
        return len(self.records) - before, self.records[-1][1] - self.records[before - 1][1]

    def at_maximum(self, merit: float | None) -> bool:
        """Within 1% of the maximum, and of the way there from the first score."""
        if merit is None or self.maximum is None or self.first is None:
            return False
        way = self.maximum - self.first
        return merit >= self.maximum - NEAR_MAXIMUM * max(0.0, min(way, abs(self.maximum) or way))

    def read(self) -> Reading:
        if self.best is not None and self.maximum is not None and self.best >= self.maximum:
            return "saturated"
        if self.proposed < MIN_CANDIDATES:
            return "early"
        records, gain = self.late()
        steady = records >= STEADY_RECORDS and gain >= STEADY_GAIN * self.gain
        if gain > 2 * self.noise and not self.is_stuck and (steady or gain >= CLEAR_GAIN * self.gain):
            return "rising"
        if self.at_maximum(self.best):
            return "saturated"
        if (
            self.scored <= USABLE * (self.scored + self.failed + self.repeated)
            and self.failed + self.repeated >= MIN_CANDIDATES
        ):
            return "barren"
        if (
            self.scored >= MIN_CANDIDATES
            and self.tied >= TIED * self.scored
            and (self.ties(self.commonest, self.best) or not self.gain)
        ):
            return "flat"
        return "stalled"


def interpret(progress: Progress, reading: Reading, tied: Variety) -> tuple[Regime, str]:
    """The regime that one run points at, and why. `tied` describes the programs that share a score."""
    proposed = progress.proposed
    match reading:
        case "early":
            return "undetermined", f"It is too early to say, after {proposed} of at least {MIN_CANDIDATES} candidates."
        case "saturated":
            return "saturated", "The best score has reached the task's maximum, to within 1%."
        case "rising":
            records = progress.late()[0]
            bests = "1 new best" if records == 1 else f"{records} new bests"
            return "budget-limited", f"The score is still rising, with {bests} in the last third of the run."
        case "barren" if progress.repeated > progress.failed:
            return "generator-limited", f"No signal: {progress.repeated} of {proposed} candidates repeat a program."
        case "barren":
            return (
                "generator-limited",
                f"No signal: {proposed - progress.scored} of {proposed} candidates got no score.",
            )
        case "flat":
            ties = f"No signal: {progress.tied} of {progress.scored} scored candidates have one score"
            regime: Regime = "generator-limited" if tied.kind == "copies" else "assessor-limited"
            return regime, f"{ties}, {SIMILARITY_WORDS[tied.kind]}."
    return "stalled", describe_stall(progress)


def describe_stall(progress: Progress) -> str:
    if not progress.gain:
        return f"The score has stalled from the start: none of {progress.proposed:,} candidates has gained."
    if progress.is_stuck or not progress.late()[0]:
        return f"The score has stalled, with no gain in the last {progress.idle:,} of {progress.proposed:,} candidates."
    share = progress.late()[1] / progress.gain
    brought = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
    return f"The score has levelled off: the last third of the run brought {brought} of its gain."

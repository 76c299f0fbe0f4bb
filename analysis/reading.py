"""What one run's scores say so far. It takes one verdict at a time, at a cost that does not grow with the run."""

from bisect import bisect_right
from typing import Literal

import msgspec

from ..eventlog.events.diagnoses import Regime
from .likeness import Variety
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
LIKENESS = {
    "unknown": "and without their code it is unknown whether they differ",
    "copies": "and they are one program but for comments and names",
    "near-copies": "though they differ, if only by small edits",
    "different": "though the programs really differ",
}
_KEPT_RECORDS = 256


class Progress(msgspec.Struct):
    """Scores come as merits, so that more is better."""

    maximum: float | None = None
    """The best possible merit."""
    proposed: int = 0
    scored: int = 0
    repeated: int = 0
    failed: int = 0
    first: float | None = None
    records: list[tuple[int, float]] = []
    """The latest new bests, each after how many candidates."""
    commonest: float | None = None
    tied: int = 0
    """Candidates with the `commonest` merit. It is exact enough whenever that merit is in the majority."""
    lead: int = 0
    noise: float = 0.0
    measured: int = 0

    @classmethod
    def of(cls, trace: Trace, within: float = float("inf")) -> "Progress":
        maximum = trace.task.max_score
        progress = cls(None if maximum is None else trace.merit(maximum))
        for step in trace.steps:
            if step.proposed <= within:
                merit = None if step.score is None else trace.merit(step.score)
                progress.add(step.status, merit, step.spread, initial=step.operator == "initial")
        return progress

    def add(self, status: str, merit: float | None, spread: float | None = None, initial: bool = False) -> None:
        """Take in a verdict. An `initial` one sets the starting point, and is not counted as a candidate."""
        if not initial:
            self.proposed += 1
            self.repeated += status == "duplicate"
            self.failed += merit is None and status not in ("duplicate", "discarded")
        if spread is not None:
            self.measured += 1
            self.noise += (spread - self.noise) / self.measured
        if merit is None:
            return
        if self.best is None or merit > self.best:
            self.first = merit if self.first is None else self.first
            self.records.append((self.proposed, merit))
            if len(self.records) > _KEPT_RECORDS:
                del self.records[1:-1:2]
        if not initial:
            self.scored += 1
            if not self.lead and merit != self.commonest:  # Boyer and Moore's majority vote.
                self.commonest, self.tied = merit, 0
            self.lead += 1 if merit == self.commonest else -1
            self.tied += merit == self.commonest

    def withdraw(self, merit: float) -> None:
        """Forget a best that did not hold when it was measured again."""
        if self.best == merit:
            self.records.pop()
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
        if gain > 2 * self.noise and (steady or gain >= CLEAR_GAIN * self.gain):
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
            and (self.commonest == self.best or not self.gain)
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
            return regime, f"{ties}, {LIKENESS[tied.kind]}."
    return "undetermined", (
        f"The score has stalled, with the last new best {progress.idle} candidates ago."
        " One run cannot tell a limit of the generator from one of the search method."
    )

"""Whether drafts and debugging are worth a call, by what they have brought in this run."""

import math
from statistics import median

import msgspec

from .....analysis.noise import mean, spread
from .....analysis.traces import bounded
from ....state.state import Candidate
from .line import Line

MIN_SAMPLES = 2
MAX_SAMPLES = 50
OPTIMISM = 1.5
"""A draft is worth making while the best score is within this many standard deviations of the drafts' mean."""
FAR_BEHIND = 5
"""A first draft that trails the best by this many usual edits puts off the second until a long stall."""
LONG_STALL = 10


class Drafts(msgspec.Struct):
    made: int = 0
    merits: list[float] = []
    """Of the latest that scored."""
    edits: list[float] = []
    """How far the latest edits moved the score, up or down, which is what drafts are measured by."""

    def add(self, merit: float) -> None:
        self.merits = [*self.merits, bounded(merit)][-MAX_SAMPLES:]

    def add_edit(self, change: float) -> None:
        self.edits = [*self.edits, bounded(abs(change))][-MAX_SAMPLES:]

    def could_lead(self, leader: Line) -> bool:
        """On a long slope the best program soon leaves all drafts behind. A long stall makes it try them again."""
        count, edit, stalls = len(self.merits), median(self.edits or [0.0]), leader.stall / LONG_STALL
        if count == 1 and stalls < 1 and leader.best - self.merits[0] > FAR_BEHIND * edit > 0:
            return False
        if count < MIN_SAMPLES:
            return self.made < 2 * MIN_SAMPLES + int(stalls)
        deviation = spread(self.merits)
        edits_gain_as_much = deviation * (1 + stalls) < OPTIMISM * edit
        if count > MIN_SAMPLES and edits_gain_as_much:
            return False
        reach = (OPTIMISM + math.sqrt(leader.stall / count) / 2) * (1 + 2 / count)
        return mean(self.merits) + reach * deviation >= leader.best


class Rate(msgspec.Struct):
    """How often candidates of one kind have got a score. It starts from a guess that is worth four of them."""

    scored: float
    total: float = 4.0

    def add(self, candidate: Candidate) -> None:
        if candidate.status != "discarded":
            self.scored += candidate.score is not None
            self.total += 1

    @property
    def share(self) -> float:
        return self.scored / self.total

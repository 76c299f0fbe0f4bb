"""Whether drafts and debugging are worth a call, by what they have brought in this run."""

import math
from statistics import mean, stdev

import msgspec

from ....state.state import Candidate, State
from .line import Line

MIN_SAMPLES = 2
MAX_SAMPLES = 50
OPTIMISM = 1.5
"""A draft is worth making while the best score is within this many standard deviations of the drafts' mean."""


class Drafts(msgspec.Struct):
    made: int = 0
    merits: list[float] = []
    """Of the latest that scored."""

    def add(self, merit: float) -> None:
        self.merits = [*self.merits, merit][-MAX_SAMPLES:]

    def could_lead(self, run: State, leader: Line) -> bool:
        """On a long slope the best program soon leaves all drafts behind. A long stall makes it try them again."""
        if len(self.merits) < MIN_SAMPLES:
            return self.made < 2 * MIN_SAMPLES + leader.stall // 10
        initial = run.initial
        starts = self.merits + ([run.rank(initial.id)[0]] if initial and initial.score is not None else [])
        reach = OPTIMISM + math.sqrt(leader.stall / len(self.merits)) / 2
        return mean(starts) + reach * stdev(starts) >= leader.best


class Rate(msgspec.Struct):
    """How often candidates of one kind have got a score. It starts from a guess that is worth two of them."""

    scored: float
    total: float = 2.0

    def add(self, candidate: Candidate) -> None:
        if candidate.status != "discarded":
            self.scored += candidate.score is not None
            self.total += 1

    @property
    def share(self) -> float:
        return self.scored / self.total

"""The one judgement of whether a score is better than another. Whatever counts gains or stalls asks it."""

from math import inf

import msgspec

from ..eventlog.events import Direction

ROUNDING = 1e-8
"""Scores that differ by a smaller share are equal. A record in the seventh digit is ten times as much, or more."""
NOISE_WIDTHS = 2
"""Two single measurements must lie this many standard deviations apart to tell anything."""
_CANCELLATION = 1e-15


class Judge(msgspec.Struct, frozen=True):
    direction: Direction = "maximize"
    min_gain: float | None = None
    """The least gain that counts, as a share of the score to beat. It overrides rounding and noise."""
    noise: float = 0.0
    """The standard deviation of one measurement."""
    start: float = 0.0
    """The initial program's score. Near 0, it shows what is left over from subtracting numbers of its size."""

    def merit(self, score: float) -> float:
        """A score turned so that more is better."""
        return -score if self.direction == "minimize" else score

    def least_gain(self, other: float) -> float:
        """By how much a score must beat `other`."""
        if self.min_gain is not None:
            return self.min_gain * abs(other)
        return max(ROUNDING * abs(other), _CANCELLATION * min(abs(self.start), 1), NOISE_WIDTHS * self.noise)

    def gain(self, score: float | None, other: float | None) -> float:
        """Any score is infinitely better than none."""
        if score is None or other is None:
            return -inf if score is None else inf
        return self.merit(score - other)

    def improves(self, score: float | None, other: float | None) -> bool:
        """Whether `score` is a real gain on `other`."""
        gain = self.gain(score, other)
        return gain > 0 and (other is None or gain > self.least_gain(other))

    def ties(self, score: float, other: float) -> bool:
        gain = self.merit(score - other)
        return abs(gain) <= self.least_gain(other if gain > 0 else score)

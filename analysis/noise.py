"""What repeated measurements of two programs say of the gain between them, and whether to measure again.

Everything here takes merits, so more is better. docs/noise.md has the method and its measured error rates.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import fsum, hypot, sqrt

COVERAGE = 0.95
UNKNOWN = sys.float_info.max
"""The error of a measurement that has nothing to be compared with."""
BORROWED = 3
"""The most measurements that one program's spread is worth, as a guess at another's."""
WORTH_FINDING = 1.5
"""Measuring stops once a gain of this many standard deviations is less likely than none."""


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float = 0.0
    """Its standard error."""
    freedom: float = 1.0

    def margin(self, tail: float = (1 - COVERAGE) / 2) -> float:
        """The truth lies further below `value` than this with a chance of `tail`, and likewise above."""
        width = self.error and finite(_student(round(self.freedom, 1), tail) * self.error)
        return finite(float(f"{width:.4g}"))  # So that another version of scipy replays the same decisions.

    def bounds(self) -> tuple[float, float]:
        return finite(self.value - self.margin()), finite(self.value + self.margin())

    def exceeds(self, bar: float, risk: float) -> bool:
        return self.value - self.margin(risk) > bar

    def __sub__(self, other: "Estimate") -> "Estimate":
        """With Welch's degrees of freedom."""
        error = finite(hypot(self.error, other.error))
        shares = [(each.error / error) ** 4 / each.freedom for each in (self, other) if each.error]
        return Estimate(finite(self.value - other.value), error, 1 / sum(shares) if shares else 1.0)


def mean(measurements: Sequence[float]) -> float:
    """Exact where all are equal. Halves keep the difference of any two floats finite."""
    first = measurements[0] / 2
    return finite(2 * (first + fsum((each / 2 - first) / len(measurements) for each in measurements)))


def spread(measurements: Sequence[float]) -> float:
    """The standard deviation, even of numbers whose squares are past the largest float."""
    if len(measurements) < 2:
        return 0.0
    middle = mean(measurements) / 2
    return finite(2 * hypot(*(each / 2 - middle for each in measurements)) / sqrt(len(measurements) - 1))


def estimate(measurements: Sequence[float], alike: Sequence[float] = ()) -> Estimate:
    """Their mean. A few can agree by chance, so where the measurements `alike` vary more, that widens the error."""
    own, borrowed = len(measurements) - 1, min(len(alike) - 1, BORROWED) if spread(alike) else 0
    if not own + borrowed:
        return Estimate(measurements[0], UNKNOWN)
    freedom = own + borrowed
    pooled = hypot(spread(measurements) * sqrt(own / freedom), spread(alike) * sqrt(borrowed / freedom))
    return Estimate(mean(measurements), finite(max(pooled, spread(measurements))) / sqrt(own + 1), freedom)


def is_hopeless(gain: float, deviation: float, count: int) -> bool:
    """Wald's sequential test: after `count` measurements, no gain is e times as likely as one worth finding."""
    return gain <= deviation * (WORTH_FINDING / 2 - 1 / (WORTH_FINDING * count))


@cache
def _student(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, tail))


def finite(value: float) -> float:
    return max(-sys.float_info.max, min(value, sys.float_info.max))

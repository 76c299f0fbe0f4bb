"""The chance that a run gains again.

If scores were drawn independently, a run of n candidates would set no record in the next N with the chance
n / (n + N). A real run sets records faster or slower, which raises that chance to a power: its pace. The logarithm of
the pace is linear in three features. tests/benchmarks/forecast.py fits their weights, and tests them.
"""

import math
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import msgspec

from .reading import MIN_CANDIDATES, Progress

NEAR = 0.1
"""The share of the run's gain by which a near miss may fall short of the best."""


class Features(NamedTuple):
    constant: float
    momentum: float
    """The logarithm of the number of gains, each weighted by how late it came."""
    ties: float
    """The share of the latest candidates that score the same as the best, as edits that change nothing do."""
    near_misses: float


WEIGHTS = Features(1.18, 0.26, -3.43, 2.09)


class Forecast(msgspec.Struct, frozen=True):
    chance: float
    """Of at least one real gain, however small."""
    candidates: int
    recent_gain: float | None = None
    """The median size of the last three gains."""

    @property
    def in_words(self) -> str:
        """A fitted chance is never certainty, so only the task's maximum makes it none."""
        return f"about {min(95, max(5, 5 * round(20 * self.chance)))}%" if self.chance else "none"


def forecast(progress: Progress, candidates: int | None = None) -> Forecast | None:
    """For the next `candidates`, by default a round number up to half as many as so far. None if it is too early."""
    if progress.best is None or progress.proposed < MIN_CANDIDATES:
        return None
    candidates = candidates or _round(max(10, progress.proposed // 2))
    if progress.maximum is not None and not progress.judge.improves(progress.maximum, progress.best):
        return Forecast(0.0, candidates)
    pace = math.exp(sum(weight * value for weight, value in zip(WEIGHTS, features(progress), strict=True)))
    gains = [later - earlier for (_, earlier), (_, later) in pairwise(progress.records[-4:])]
    chance = -math.expm1(-pace * exposure(progress, candidates))
    return Forecast(max(0.001, round(chance, 3)), candidates, median(gains) if gains else None)


def features(progress: Progress) -> Features:
    best, recent = progress.best or 0.0, progress.recent
    others = [merit for merit in recent if not progress.ties(merit, best)]
    near = sum(merit is not None and best - merit < NEAR * progress.gain for merit in others)
    momentum = math.log(0.1 + progress.momentum / float(progress.proposed) ** 4)
    return Features(1.0, momentum, 1 - len(others) / len(recent), near / len(recent))


def exposure(progress: Progress, candidates: int) -> float:
    """The records that independent draws would be expected to set in so many more."""
    return math.log1p(candidates / (progress.proposed + 1))


def _round(number: int) -> int:
    unit = int(10 ** (len(str(number)) - 1))
    return max(step * unit for step in (1, 2, 5) if step * unit <= number)

"""What paired timings say of a speed-up.

A pair's two runs are moments apart, so the machine's drift cancels in their ratio. All arithmetic is on the
logarithms of those ratios, called gains, and is by rank, so that one disturbed run decides nothing.
"""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from statistics import median

from .noise import Estimate, is_hopeless, spread

Pair = tuple[float, float]
"""The seconds of the original, and of the candidate."""
MIN_SPEEDUP = 0.005
"""A timed gain must be shown to exceed this share. Many edits change nothing, and each could pass by a hair."""
SURE_SPEEDUP = 1.05
"""However noisy the machine, timing goes on while a speed-up of this size is not ruled out."""
TRIMMED = 0.2


def gains(pairs: Sequence[Pair]) -> list[float]:
    return [math.log(original / candidate) for original, candidate in pairs]


def speedup(pairs: Sequence[Pair]) -> float:
    """The Hodges-Lehmann estimate. Of three pairs or fewer, where that would follow an outlier, the median."""
    values = gains(pairs)
    means = [(a + b) / 2 for a, b in combinations_with_replacement(values, 2)]
    return math.exp(median(means if len(values) > 3 else values))


def estimate_speedup(pairs: Sequence[Pair], scores: Sequence[float]) -> Estimate:
    """From all the pairs of some evaluations, with Yuen's error, or more if their `scores` lie further apart.

    The scores alone would not do: a machine's noise comes and goes, and a few can agree by chance.
    """
    ordered, count = sorted(gains(pairs)), len(pairs)
    cut = int(TRIMMED * count)
    kept = count - 2 * cut
    winsorized = [min(max(each, ordered[cut]), ordered[-1 - cut]) for each in ordered]
    value = speedup(pairs)
    error = value * spread(winsorized) * math.sqrt((count - 1) / (kept * (kept - 1)))
    between = spread(scores) / math.sqrt(len(scores)) if len(scores) > 2 else 0.0
    return Estimate(value, max(error, between), kept - 1)


def is_timed_in_vain(found: Estimate, bar: float, evaluations: int) -> bool:
    """Whether it is unlikely to be shown faster than `bar`, and is surely not much faster."""
    lead, deviation = found.value - bar * (1 + MIN_SPEEDUP), found.error * math.sqrt(evaluations)
    return is_hopeless(lead, deviation, evaluations) and found.value + found.margin(0.01) < bar * SURE_SPEEDUP

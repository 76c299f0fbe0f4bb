"""Comparing two samples by their ranks, within strata. More is better, and minus infinity is a run with no score."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import NDArray

Sample = Sequence[float]
Strata = Sequence[tuple[Sample, Sample]]
"""For each task, the results of the one configuration and of the other."""

LEVEL = 0.05
RESAMPLES = 4000
LARGEST_EXACT = 80
LARGEST_EXACT_IN_ALL = 400
"""Runs in one stratum, and in all. Beyond either the permutation distribution is as good as normal."""
_FINEST_WEIGHT = 16


def improvement(strata: Strata) -> float:
    """The chance that a run of the first beats one of the second, averaged over strata. A tie counts half."""
    return fmean(_share_of_wins(*pair) for pair in strata)


def bootstrap_interval(strata: Strata) -> tuple[float, float] | None:
    """The 95% percentile interval of `improvement`, resampling runs within each stratum. It needs two runs a side."""
    if min(len(side) for pair in strata for side in pair) < 2:
        return None
    rng, total = np.random.default_rng(0), np.zeros(RESAMPLES)
    for pair in strata:
        rows, columns = (rng.multinomial(n, [1 / n] * n, RESAMPLES) / n for n in map(len, pair))
        total += (rows @ _wins(*pair) * columns).sum(axis=1)
    low, high = np.clip(np.quantile(total / len(strata), [LEVEL / 2, 1 - LEVEL / 2]), 0, 1)
    return float(low), float(high)


def permutation_p(strata: Strata) -> float:
    """The two-sided p-value of `improvement` over all ways to deal out each stratum's runs, ties included."""
    sizes = [len(one) * len(other) for one, other in strata]
    # Whole weights keep the statistic on a lattice. The test is exact even where they have to be rounded.
    scale = min(math.lcm(*sizes), _FINEST_WEIGHT * max(sizes))
    parts = [
        (_doubled_ranks([*one, *other]), len(one), round(scale / size))
        for (one, other), size in zip(strata, sizes, strict=True)
    ]
    runs = [len(ranks) for ranks, _, _ in parts]
    if max(runs) > LARGEST_EXACT or sum(runs) > LARGEST_EXACT_IN_ALL:
        return _normal_p(parts)
    chances, observed = np.ones(1), 0
    for ranks, count, weight in parts:
        own = _sums(ranks, count)
        joint = np.zeros(len(chances) + weight * len(own))
        for total in np.flatnonzero(own):
            joint[weight * total : weight * total + len(chances)] += own[total] * chances
        chances, observed = joint, observed + weight * int(ranks[:count].sum())
    return min(1.0, 2 * float(min(chances[: observed + 1].sum(), chances[observed:].sum())))


def smallest_p(sizes: Sequence[tuple[int, int]]) -> float:
    """What the clearest possible result would give."""
    return min(1.0, 2 / math.prod(math.comb(one + other, one) for one, other in sizes))


def repeats_needed(strata: int, comparisons: int) -> int:
    """The fewest repeats with which one of that many comparisons can be significant."""
    repeats = 1
    while smallest_p([(repeats, repeats)] * strata) * comparisons > LEVEL:
        repeats += 1
    return repeats


def corrected(p_values: Sequence[float], smallest: Sequence[float]) -> list[float | None]:
    """Holm's correction, and None for each test whose sample is too small to pass it.

    As in Tarone's method, those are set aside on their sizes alone, so they cost the others no power.
    """
    family = 1
    while len(able := [index for index, least in enumerate(smallest) if least * family <= LEVEL]) > family:
        family += 1
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for place, index in enumerate(sorted(able, key=p_values.__getitem__)):
        adjusted[index] = floor = min(1.0, max(floor, (len(able) - place) * p_values[index]))
    return adjusted


def shift(one: Sample, other: Sample) -> float | None:
    """The median of all differences between the two (Hodges and Lehmann). None if runs with no score decide it."""
    with np.errstate(invalid="ignore"):  # Two runs with no score tie.
        middle = float(np.median(np.where(np.equal.outer(one, other), 0.0, np.subtract.outer(one, other))))
    return middle if math.isfinite(middle) else None


def _share_of_wins(one: Sample, other: Sample) -> float:
    doubled_u = int(_doubled_ranks([*one, *other])[: len(one)].sum()) - len(one) * (len(one) - 1)
    return doubled_u / (2 * len(one) * len(other))


def _wins(one: Sample, other: Sample) -> NDArray[np.float64]:
    return np.asarray(np.greater.outer(one, other) + 0.5 * np.equal.outer(one, other))


def _doubled_ranks(values: Sample) -> NDArray[np.int64]:
    """Ties share their mean rank, which is whole once doubled."""
    ordered = np.sort(values)
    return np.asarray(np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") - 1)


def _sums(ranks: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    """The chance of each sum of `count` ranks drawn without replacement."""
    width = int(np.sort(ranks)[-count:].sum()) + 1
    ways = np.zeros((count + 1, width))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, : width - rank].copy()
    return np.asarray(ways[count] / ways[count].sum())


def _normal_p(parts: Sequence[tuple[NDArray[np.int64], int, int]]) -> float:
    excess = variance = 0.0
    for ranks, count, weight in parts:
        excess += weight * float(ranks[:count].sum() - count * ranks.mean())
        variance += weight**2 * count * (len(ranks) - count) / (len(ranks) - 1) * float(ranks.var())
    step = min(weight for _, _, weight in parts)
    return min(1.0, 2 * NormalDist().cdf((step - abs(excess)) / math.sqrt(variance))) if variance else 1.0

"""Comparing two samples by their ranks, within strata. More is better, and minus infinity is a run with no score."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

Sample = Sequence[float]
Strata = Sequence[tuple[Sample, Sample]]
"""For each task, the results of the one configuration and of the other."""
Vector = NDArray[np.float64]

LEVEL = 0.05
RESAMPLES = 4000
"""A permutation test is exact if there are no more ways than this to deal out the runs, as with seven a side."""
_BATCH = 500


def improvement(strata: Strata) -> float:
    """The chance that a run of the first beats one of the second, averaged over strata. A tie counts half."""
    return fmean(float(_share_of_wins(np.asarray(one), np.asarray(other))) for one, other in strata)


def interval(strata: Strata) -> tuple[float, float] | None:
    """Newcombe's 95% score interval of `improvement`, which keeps its coverage with few runs. It needs two a side."""
    from scipy import optimize, stats

    sizes = [(len(one), len(other)) for one, other in strata]
    if min(map(min, sizes)) < 2:
        return None
    found, z = improvement(strata), stats.norm.isf(LEVEL / 2)

    def excess(share: float) -> float:
        dependence = (1 - share) / (2 - share) + share / (1 + share)
        variance = share * (1 - share) * sum((1 + ((m + n) / 2 - 1) * dependence) / (m * n) for m, n in sizes)
        return float(abs(found - share) - z * math.sqrt(variance) / len(sizes))

    inside = min(max(found, 1e-9), 1 - 1e-9)
    low, high = (end if end == found else optimize.brentq(excess, end, inside) for end in (0.0, 1.0))
    return low, high


def permutation_p(strata: Strata) -> float:
    """The two-sided p-value of `improvement` over the ways to deal out each stratum's runs, ties included."""
    rng, null = np.random.default_rng(0), np.zeros(1)
    for shares in (_null_distribution(*pair) for pair in strata):
        if null.size * shares.size <= 10 * RESAMPLES:
            null = np.add.outer(null, shares).ravel()
        else:
            null = rng.choice(null, 10 * RESAMPLES) + rng.choice(shares, 10 * RESAMPLES)
    observed = improvement(strata) * len(strata)
    tail = min(np.sum(null >= observed - 1e-9), np.sum(null <= observed + 1e-9))
    return min(1.0, 2 * max(1, int(tail)) / null.size)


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


def _share_of_wins(one: Vector, other: Vector) -> Vector:
    """The Mann-Whitney U over the number of pairs, along the last axis."""
    from scipy import stats

    ours, theirs = one.shape[-1], other.shape[-1]
    ranks = stats.rankdata(np.concatenate([one, other], axis=-1), axis=-1)[..., :ours]
    return np.asarray((ranks.sum(axis=-1) - ours * (ours + 1) / 2) / (ours * theirs))


def _null_distribution(one: Sample, other: Sample) -> Vector:
    from scipy import stats

    def share(one: Vector, other: Vector, axis: int) -> Vector:
        return _share_of_wins(one, other)

    if len(one) == 1 or len(other) == 1:  # scipy wants two a side. The lone run can take any run's place.
        places = (stats.rankdata([*one, *other]) - 1) / (len(one) + len(other) - 1)
        return np.asarray(places if len(one) == 1 else 1 - places)
    test = stats.permutation_test((one, other), share, n_resamples=RESAMPLES, batch=_BATCH, random_state=0)
    return np.asarray(test.null_distribution)

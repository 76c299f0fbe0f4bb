"""The statistics, against scipy."""

import math
from random import Random

import numpy as np
import pytest
from scipy import stats

from evolog.analysis import ranks
from evolog.analysis.interaction import interaction


def sample(rng, size, shift=0.0, digits=6):
    return [round(rng.gauss(shift, 1), digits) for _ in range(size)]


def u_share(one, other, axis=-1):
    return stats.mannwhitneyu(one, other, axis=axis, method="asymptotic").statistic / (
        one.shape[axis] * other.shape[axis]
    )


@pytest.mark.parametrize("sizes", [(5, 5), (3, 8), (7, 7), (1, 4), (4, 1)])
def test_one_task_is_the_exact_mann_whitney_test(sizes):
    rng = Random(str(sizes))
    one, other = sample(rng, sizes[0], 0.8), sample(rng, sizes[1])
    expected = stats.mannwhitneyu(one, other, method="exact")
    assert ranks.improvement([(one, other)]) == pytest.approx(expected.statistic / math.prod(sizes))
    assert ranks.permutation_p([(one, other)]) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("seed", range(4))
def test_ties_and_runs_with_no_score_are_ranked_exactly(seed):
    rng = Random(seed)
    one, other = [*sample(rng, 5, 1, 0), -math.inf], [*sample(rng, 3, 0, 0), -math.inf, -math.inf]
    expected = stats.permutation_test((one, other), u_share, n_resamples=math.inf)
    assert ranks.improvement([(one, other)]) == pytest.approx(expected.statistic)
    assert ranks.permutation_p([(one, other)]) == pytest.approx(expected.pvalue)


def test_many_runs_are_dealt_out_at_random():
    rng = Random(0)
    one, other = sample(rng, 70, 0.4, 1), sample(rng, 60, 0, 1)
    assert ranks.permutation_p([(one, other)]) == pytest.approx(stats.mannwhitneyu(one, other).pvalue, abs=0.01)


def test_runs_are_permuted_within_their_task_alone():
    rng = Random(1)
    strata = [(sample(rng, 4, 1), sample(rng, 5)), (sample(rng, 3, 101, 0), sample(rng, 3, 100, 0))]
    first, second = (stats.permutation_test(pair, u_share, n_resamples=math.inf) for pair in strata)
    null, observed = np.add.outer(first.null_distribution, second.null_distribution), first.statistic + second.statistic
    expected = 2 * min(np.mean(null >= observed - 1e-9), np.mean(null <= observed + 1e-9))
    assert ranks.improvement(strata) == pytest.approx(observed / 2)
    assert ranks.permutation_p(strata) == pytest.approx(expected)


@pytest.mark.parametrize(("tasks", "shift"), [(1, 0), (1, 1), (1, 2.5), (3, 1)])
def test_the_interval_keeps_its_coverage_at_five_runs_a_side(tasks, shift):
    rng, truth = Random(2), stats.norm.cdf(shift / math.sqrt(2))

    def runs(mean):
        return [rng.gauss(mean, 1) for _ in range(5)]

    found = [ranks.interval([(runs(shift), runs(0)) for _ in range(tasks)]) for _ in range(200)]
    assert sum(low <= truth <= high for low, high in found) >= 186
    assert max(high - low for low, high in found) < 0.6


def test_a_clean_sweep_leaves_room_for_doubt_and_one_run_has_no_interval():
    low, high = ranks.interval([([3.0, 4.0, 5.0], [0.0, 1.0, 2.0])])
    assert (0.4 < low < 0.6, high) == (True, 1)
    assert ranks.interval([([1.0], [0.0, 2.0])]) is None


def test_the_gain_is_the_median_difference():
    assert ranks.shift([10, 20, 30], [1, 2]) == 18.5
    assert ranks.shift([10, 20, 30], [1, 2, -math.inf]) == 28
    assert ranks.shift([10, 20], [-math.inf, -math.inf]) is None


def test_holm_corrects_and_sets_aside_what_is_too_small():
    assert ranks.corrected([0.01, 0.04, 0.03], [1e-9] * 3) == pytest.approx([0.03, 0.06, 0.06])
    five, two = ranks.smallest_p([(5, 5)]), ranks.smallest_p([(2, 2)])
    assert ranks.corrected([five, two], [five, two]) == [2 / 252, None]
    assert ranks.corrected([five] * 6, [five] * 6) == pytest.approx([12 / 252] * 6)
    assert ranks.corrected([five] * 7, [five] * 7) == [None] * 7
    assert [ranks.repeats_needed(*each) for each in ((1, 1), (1, 7), (6, 1))] == [4, 6, 1]


def layout(rng, effect=0.0, scatter=1.0):
    return {
        (generator, method): [
            5 * (generator == "a") + (method == "x") + effect * (generator + method == "ax")
            + rng.gauss(0, scatter if generator == "a" else 1)
            for _ in range(6)
        ]
        for generator in "ab"
        for method in "xyz"
    }  # fmt: skip


def test_the_interaction_is_that_of_a_two_way_analysis_of_variance():
    cells = layout(Random(3), effect=1.5)
    values = np.reshape(list(cells.values()), (2, 3, 6))
    means = values.mean(axis=2)
    left = means - means.mean(axis=0) - means.mean(axis=1, keepdims=True) + means.mean()
    f = 6 * (left**2).sum() / 2 / values.var(axis=2, ddof=1).mean()
    assert interaction([cells]) == (pytest.approx(f), pytest.approx(stats.f.sf(f, 2, 30), abs=0.03))


def test_main_effects_and_unequal_scatter_are_no_interaction():
    rng = Random(4)
    assert sum(interaction([layout(rng, scatter=6)])[1] <= 0.05 for _ in range(30)) <= 4
    assert interaction([layout(rng, effect=6)])[1] < 0.001
    assert interaction([{key: [float(key[0] == "a")] * 5 for key in layout(rng)}]) == (0, 1)
    assert interaction([{key: runs for key, runs in layout(rng).items() if key[0] == "a"}]) is None

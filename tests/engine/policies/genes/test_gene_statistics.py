from random import Random

import pytest

from evolog.engine.policies.genes.evidence import effect, tally, with_batch
from evolog.engine.policies.genes.validation import verdict
from evolog.eventlog.events import Evidence, Pair

WIN, LOSS, TIE = Pair(0, 0, 3, 1), Pair(0, 0, 1, 3), Pair(0, 0, 3, 3)


def test_a_trial_stops_as_soon_as_it_is_decided():
    assert verdict([WIN] * 4, 16) is None
    assert verdict([WIN] * 5 + [LOSS] * 3, 16) == (True, (WIN,) * 5)
    assert verdict([LOSS] * 2 + [WIN] * 14, 16) == (False, (LOSS,) * 2)
    assert verdict([TIE] * 16, 16) == (False, (TIE,) * 9)


def test_a_gene_that_fails_less_but_improves_less_is_no_gain():
    assert not verdict([Pair(0, 0, 3, 4), *[WIN] * 15], 16).accepted


@pytest.mark.parametrize("outcomes", [(1, 3), (3, 4), (0, 1, 2, 3, 4)])
def test_a_useless_gene_passes_at_most_one_time_in_twenty(outcomes):
    rng = Random(0)
    trials = ([Pair(0, 0, *rng.choices(outcomes, k=2)) for _ in range(16)] for _ in range(1000))
    assert 0 < sum(verdict(pairs, 16).accepted for pairs in trials) <= 50


@pytest.mark.parametrize(("treated", "controls", "batches"), [(8, 2, 1), (8, 2, 6), (8, 8, 1)])
def test_the_interval_covers_the_true_effect(treated, controls, batches):
    rng, covered = Random(1), 0
    for _ in range(400):
        evidence = Evidence()
        for _ in range(batches):
            ours, theirs = rng.choices((0, 4), (1, 9), k=treated), rng.choices((0, 4), k=controls)
            evidence = with_batch(evidence, tally(ours), tally(theirs))
        covered += effect(evidence).low <= 0.4 <= effect(evidence).high
    assert covered >= 370


def test_an_easy_run_with_few_controls_does_not_pass_for_an_effect():
    easy = with_batch(Evidence(), tally([4] * 19), tally([4]))
    assert effect(with_batch(easy, tally([1]), tally([1] * 19))).value == 0

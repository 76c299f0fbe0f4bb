"""`adaptive`, `cascade` and the default, in the real engine."""

import math
from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from evolog.engine.loop import effects
from evolog.engine.loop.replay import replay
from evolog.engine.policies.allocation import protocol, racing
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.reader import Log
from support.allocation import Bench, mostly_worse, quality_of, related
from support.runs import assert_sound, column, rows

QUALITIES = mostly_worse(50)
REASONS = {"warm-up", "incumbent", "shadow", "counterfactual", "re-check"}


def found_all(bench):
    return set(bench.new_bests()) <= set(bench.completed)


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"case_score": lambda quality, case: -related(quality, case), "task": {"direction": "minimize"}},
        {"case_score": lambda quality, case: 1e200 * related(quality, case)},
        {"case_score": lambda quality, case: 1e-200 * related(quality, case)},
        {"case_score": lambda quality, case: quality},
        {"case_score": lambda quality, case: related(quality, case) if case % 2 else 7},
        {"total": math.fsum},
        {"case_score": lambda quality, case: -related(quality, case), "total": lambda scores: -math.fsum(scores)},
    ],
    ids=["plain", "minimised", "huge", "tiny", "all alike", "half constant", "summed", "cases are losses"],
)
def test_racing_finds_the_new_bests_on_half_the_cases(db, variant):
    bench = Bench(QUALITIES, **variant)
    run = bench.run(db, allocator="adaptive")
    assert found_all(bench)
    assert len(bench.cases_run) < 0.5 * 40 * len(QUALITIES)
    assert run.usage.full_evaluations == len(bench.completed) < 20
    assert set(column(db, "SELECT reason FROM evaluations WHERE kind = 'full'")) <= REASONS
    stopped = [each for each in run.candidates if each.status == "discarded"]
    assert stopped and not any(each.buggy or each.score is not None for each in stopped)


def test_a_score_that_owes_nothing_to_the_cases_is_not_judged_by_them(db):
    bench = Bench(QUALITIES[:30], case_score=lambda quality, case: Random(f"{quality} {case}").random(), cases=12)
    evaluate = bench.evaluate
    bench.world.score = lambda trial: Outcome("scored", quality_of(trial.code), cases=evaluate(trial).cases)
    bench.run(db, allocator="adaptive")
    assert found_all(bench)


def test_a_gain_on_one_case_of_passes_and_failures_is_not_taken_for_a_tie(db):
    passed = [20.1, 20.2, 21, 21.1, 21.2, 22, 22.1, 23]
    bench = Bench(passed, case_score=lambda quality, case: case < max(20, int(quality)))
    assert bench.run(db, allocator="adaptive").best_score == 23 / 40
    assert {21, 22, 23} <= set(bench.completed)


def test_a_program_that_behaves_like_the_best_is_stopped_early(db):
    bench = Bench([-1, -2, *(n / 1000 for n in range(1, 9))], case_score=lambda x, case: related(round(x), case))
    bench.run(db, allocator="adaptive", **{"adaptive.counterfactual": 0})
    reasons = column(db, "SELECT reason FROM allocations WHERE decision = 'stop' AND candidate > 2")
    assert len(reasons) == 8 and all(reason.startswith("the same scores as candidate 0") for reason in reasons)


def test_thousands_of_cases_are_raced_in_bundles(db):
    bench = Bench([-1, 0.5, -0.5, 0, 0.2, 1], cases=3001, case_score=lambda x, case: case % 7 + x * (1 + case % 3))
    run = bench.run(db, allocator="adaptive")
    assert found_all(bench) and run.statuses["discarded"] == 4
    with Log(db) as log:
        remembered = replay(log, run.name).policies["allocator"].race.rows
    assert {len(row.scores) for row in remembered} == {8 * racing.MAX_BUNDLES}
    assert remembered[-1].mean == pytest.approx(run.best_score)


@pytest.mark.parametrize("allocator", ["adaptive", "cascade"])
def test_many_noisy_candidates_in_flight_replay_exactly_and_keep_to_max_evals(db, allocator):
    noise = Random(0)
    bench = Bench(
        mostly_worse(300),
        16,
        lambda x, case: related(x, case) / 10 - 2 + noise.gauss(0, 0.01),
        task={"noisy": True},
        jitter=5,
    )
    given = {f"{allocator}.counterfactual": 0.1, "noise_repeats": 3}
    run = bench.run(db, allocator=allocator, workers=6, max_evals=40, **given)
    assert 30 < len(bench.completed) == run.usage.full_evaluations <= 40
    assert rows(db, "SELECT count(*) FROM evaluations WHERE kind = 'full'") == [(len(bench.completed),)]
    assert run.statuses["discarded"] > 10
    assert_sound(db)
    with Log(db) as log:
        policy = replay(log, run.name).policies["allocator"]
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(policy), type=type(policy)) == policy


def test_it_can_join_a_run_late(db):
    bench = Bench(QUALITIES)
    bench.run(db, allocator="full", budget=15)
    run = bench.world.resume(db, allocator="adaptive", budget=50)
    assert found_all(bench) and run.statuses["discarded"] > 20
    assert_sound(db)


@pytest.mark.parametrize("search", SEARCH_METHODS)
def test_no_search_method_builds_on_a_stopped_candidate_or_debugs_it(db, search):
    bench = Bench([3, *mostly_worse(60)], cases=12)
    run = bench.run(db, allocator="adaptive", search=search, budget=14, **{"adaptive.bar": "best"})
    stopped = {each.id for each in run.candidates if each.status == "discarded"}
    assert len(stopped) > 5 and not any(stopped & set(each.parents) for each in run.candidates)


def test_a_population_keeps_children_that_beat_their_parents(db):
    bench = Bench([5, *(round(-3 + n / 5, 1) for n in range(30))])
    run = bench.run(db, allocator="adaptive", search="map-elites")
    parents = [each.parent for each in run.candidates[1:]]
    qualities = [0, *bench.qualities]
    stones = [x for x, parent in zip(bench.qualities, parents, strict=True) if qualities[parent] < x < 5]
    assert stones and set(stones) <= set(bench.completed)
    assert run.statuses["discarded"]


def test_a_bolder_margin_is_promoted_only_after_it_has_let_enough_new_bests_through(db):
    settings = {"adaptive.reflect_every": 1, "adaptive.counterfactual": 1, "adaptive.trial_length": 40}
    for name, proof in (("proven", 2), ("stingy", 20)):
        Bench(QUALITIES, case_score=lambda x, case: x + Random(f"{x} {case}").gauss(0, 0.4)).run(
            db, name=name, allocator="adaptive", **settings, **{"adaptive.proof": proof}
        )
    first = "SELECT change, reason FROM policy_changes WHERE run = ? AND change LIKE 'shadow %' ORDER BY seq"
    assert rows(db, first, "proven")[0][0] == "shadow promoted"
    assert rows(db, first, "stingy")[0][0] == "shadow rejected"
    assert "only stingier" in rows(db, first, "stingy")[0][1]
    started = "SELECT json_extract(detail, '$.incumbent_margin') FROM policy_changes WHERE change = 'trial started'"
    assert set(column(db, f"{started} AND run = 'stingy'")) == {2.5}
    assert_sound(db)


def staged(bench, early):
    def evaluate(trial):
        quality = quality_of(trial.code)
        if trial.stage == 1:
            return Outcome("scored", *early(quality), stage=1)
        bench.completed.append(quality)
        return Outcome("scored", quality, stage=2)

    bench.world.score, bench.world.task = evaluate, {"stages": 2}
    return bench


def test_it_learns_which_signal_of_an_early_stage_tells_the_most(db):
    bench = staged(Bench(QUALITIES), lambda x: (Random(x).random(), {"loss": -2 * x + Random(x).gauss(0, 0.02)}))
    run = bench.run(db, allocator="adaptive")
    assert found_all(bench) and run.usage.full_evaluations < 22
    assert all(
        "the metric loss" in each for each in column(db, "SELECT reason FROM allocations WHERE decision = 'stop'")
    )


def test_a_stage_that_tells_nothing_stops_nothing(db):
    run = staged(Bench(QUALITIES[:25]), lambda x: (1.0, {})).run(db, allocator="adaptive")
    assert "discarded" not in run.statuses
    assert rows(db, "SELECT count(*) FROM evaluations WHERE kind = 'full' AND reason = 'warm-up'") == [(6,)]


@pytest.mark.parametrize(("settings", "kept"), [({}, [10, 9.5, 11]), ({"cascade.thresholds": [4]}, [10, 9.5, 5, 11])])
def test_the_cascade_keeps_to_its_thresholds(db, settings, kept):
    bench = staged(Bench([10, 9.5, 5, 3, 11]), lambda x: (x, {}))
    bench.run(db, allocator="cascade", **settings, **{"cascade.counterfactual": 0})
    assert bench.completed[1:-1] == kept


def test_the_cascade_does_not_measure_by_a_winner_that_fell_on_its_recheck(db):
    bench, fluke = Bench([100, 5], cases=4), iter([100] * 4)
    bench.case_score = lambda quality, case: next(fluke, -1) if quality == 100 else quality
    assert bench.run(db, allocator="cascade", budget=1, **{"cascade.counterfactual": 0}).best_score == 0
    assert bench.world.resume(db, budget=2).best_score == 5


def test_an_allocator_that_rejects_everything_still_lets_max_evals_end_the_run(db, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_REJECTIONS", 12)
    bench = Bench([-1 - n for n in range(300)], cases=2, case_score=lambda quality, case: quality)
    run = bench.run(db, allocator="cascade", budget=None, max_evals=3, **{"cascade.counterfactual": 0})
    assert (run.statuses["discarded"], len(bench.completed)) == (12, 3)


@pytest.fixture
def timed(monkeypatch):
    """A bench whose evaluations and replies are recorded as taking the given times."""

    def make(start, per_case, reply=0.0):
        bench, post, counted = Bench(QUALITIES[:25]), effects.Effects._post, []

        def retimed(self, event, texts=None):
            seconds = reply
            if event.type == "evaluation_finished":
                seconds = start + per_case * (len(bench.cases_run) - len(counted))
                counted[:] = bench.cases_run
            post(self, replace(event, seconds=seconds), texts)

        monkeypatch.setattr(effects.Effects, "_post", retimed)
        return bench

    return make


@pytest.mark.parametrize(
    ("times", "given", "expected"),
    [
        ((3, 1, 10), {}, ["timing", "racing on"]),
        ((3, 1, 10), {"search": "auto"}, ["timing", "racing on"]),
        ((30, 0.1, 10), {}, ["timing", "racing off"]),
        ((3, 1, 100), {}, []),
        ((0.001, 0.001), {}, []),
        ((3, 1, 10), {"search": "map-elites"}, []),
        ((3, 1, 10), {"budget": None, "max_evals": 20}, []),
    ],
    ids=["slow cases", "auto", "slow start", "slower model", "quick", "a population", "only max_evals"],
)
def test_the_default_races_only_where_that_pays(db, timed, times, given, expected):
    run = timed(*times).run(db, allocator="as-needed", **given)
    assert column(db, "SELECT change FROM policy_changes WHERE policy = 'as-needed'")[:2] == expected
    assert ("discarded" in run.statuses) == ("racing on" in expected)
    if "racing on" in expected:
        assert rows(db, "SELECT detail FROM policy_changes WHERE change = 'racing on'") == [('{"look":6}',)]
        assert_sound(db)

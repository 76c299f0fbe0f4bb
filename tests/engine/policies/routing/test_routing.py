"""Weighted and adaptive mixtures, with scripted models."""

import json
from itertools import count
from random import Random

import pytest
from pytest import approx

from evolog.engine.models.model import Reply, Terms
from evolog.engine.policies.routing.adaptive import relative_yields
from evolog.engine.policies.routing.router import as_shares
from support.landscapes import answer, parent_of, value_of
from support.runs import assert_sound, column, rows
from support.simulation import Simulation


def market(gains, costs=None, sign=1, **fields):
    """Each model moves its parent by its own gain, and bills its own cost."""
    numbers = count(1)

    def respond(model, request):
        gain = gains[model] - next(numbers) * 1e-9
        return Reply(answer(parent_of(request) + sign * gain), cost=(costs or {}).get(model))

    return Simulation(score, respond, **fields)


def score(trial):
    try:
        return value_of(trial.code)
    except TypeError:
        return None


def share(run, model, since=1):
    return sum(each.model == model for each in run.candidates[since:]) / len(run.candidates[since:])


def shifts(db):
    return [json.loads(each) for each in column(db, "SELECT detail FROM policy_changes WHERE policy = 'routing'")]


def test_calls_follow_the_weights_and_mutate_is_free(db):
    weights = {"model.a.weight": 3, "model.never.weight": 0}
    run = market({"a": 1}).run(db, models=["a", "never", "mutate"], budget=160, **weights)
    assert (share(run, "a"), share(run, "mutate")) == approx((0.75, 0.25), abs=0.08)
    assert column(db, "SELECT DISTINCT model FROM model_calls") == ["a"]
    assert run.usage.calls == round(160 * share(run, "a"))


def test_mutate_gets_no_debugging_while_there_is_a_model(db):
    broken = Simulation(lambda trial: None, lambda model, request: answer(Random(request.user).random()))
    run = broken.run(db, models=["a", "mutate"], budget=10, **{"model.a.weight": 0})
    assert {(each.operator, each.model) for each in run.candidates[1:]} == {("debug", "a")}


def test_weights_may_be_huge_or_all_zero():
    assert as_shares({"a": 3, "b": 3}) == as_shares({"a": 0, "b": 0}) == {"a": 0.5, "b": 0.5}


def test_a_yield_is_a_share_of_the_gain_over_a_share_of_the_cost():
    recent = [("a", 3.0), ("a", 0.0), ("b", 1.0), ("b", 0.0)]
    # a has 3/4 of the gain for 1/4 of the cost, and each is credited with another quarter of both.
    assert relative_yields(recent, {"a": 1, "b": 3, "new": 9}) == approx({"a": 2, "b": 0.5, "new": 1})
    assert relative_yields([("a", 0.0)], {"a": 1, "b": 3}) == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("gains", "costs", "favourite"),
    [
        ({"a": 1, "b": -1}, {}, "a"),
        ({"a": 1e-3, "b": 1}, {"a": 0, "b": 0}, "b"),
        ({"a": 1, "b": 1}, {"a": 0.1, "b": 0.001}, "b"),
        ({"a": 50, "b": 1}, {"a": 0.1, "b": 0}, "a"),
        ({"a": 1, "b": 1}, {"b": 0}, "b"),
    ],
    ids=["no prices", "both free", "the cheaper of equals", "dear and worth it", "unknown is not free"],
)
def test_calls_shift_to_the_most_improvement_per_cost(db, gains, costs, favourite):
    run = market(gains, costs).run(db, models=["a", "b"], mixture="adaptive", budget=80)
    assert 0.7 < share(run, favourite, since=31) < 1
    assert 0.75 < shifts(db)[-1]["shares"][favourite] <= 0.9
    assert column(db, "SELECT reason FROM policy_changes")[-1].startswith(f"{favourite} has lately gained")


def test_it_holds_when_minimising_with_eight_in_flight(db):
    downhill = market({"a": -1, "b": 1}, sign=-1, task={"direction": "minimize"}, jitter=4)
    run = downhill.run(db, models=["a", "b"], mixture="adaptive", budget=90, workers=8)
    assert run.best_score < 0
    assert share(run, "b", since=41) > 0.75
    assert_sound(db)


def test_it_follows_a_change_of_fortune_and_returns_to_the_weights_in_a_stall(db):
    gains = {"a": 1, "b": -1}
    world = market(gains)
    world.run(db, models=["a", "b"], mixture="adaptive", budget=30, **{"routing.window": 30})
    gains.update(a=-1, b=1)
    world.resume(db, budget=110)
    assert shifts(db)[0]["shares"]["a"] > 0.7 > 0.3 > shifts(db)[-1]["shares"]["a"]
    gains.update(b=-1)
    world.resume(db, budget=160)
    assert shifts(db)[-1]["shares"] == approx({"a": 0.5, "b": 0.5})


def test_with_everything_failing_nothing_shifts(db):
    failing = Simulation(lambda trial: None, lambda model, request: "No.")
    assert failing.run(db, models=["a", "b"], mixture="adaptive", budget=30).status == "finished"
    assert shifts(db) == []


def test_statistics_follow_names_across_a_resume_with_other_models(db):
    world = market({"a": 1, "b": 0.01, "c": 1, "d": 1}, {"a": 0.1, "b": 0.4, "c": 0.1}, terms=Terms(1, 1))
    world.run(db, models=["a", "b", "d"], mixture="adaptive", budget=45)
    before = len(shifts(db))
    run = world.resume(db, models=["b", "c", "a"], budget=46)
    shift = shifts(db)[before]
    assert shift["yields"]["b"] < 0.5 < shift["yields"]["c"] == 1 < shift["yields"]["a"]
    assert (shift["costs"]["a"], shift["costs"]["b"]) == approx((0.5, 1.25))
    assert set(shift["shares"]) == {"a", "b", "c"}
    assert rows(db, "SELECT count(*) FROM policy_changes WHERE reason LIKE 'The generators%changed%'") == [(1,)]
    assert run.status == "finished"
    assert_sound(db)


def test_a_mixture_made_adaptive_later_learns_from_the_candidates_so_far(db):
    world = market({"a": -1, "b": 1})
    world.run(db, models=["a", "b"], budget=20)
    world.resume(db, mixture="adaptive", budget=21)
    assert shifts(db)[0]["shares"]["b"] > 0.85

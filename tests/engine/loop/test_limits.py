"""No stop rule is overshot, however much is in flight."""

import asyncio
import itertools
import sys

import pytest

from evolog.engine.models.model import ModelError, Reply, Terms
from evolog.engine.runs import control
from evolog.engine.tasks.contract import Outcome
from support.runs import assert_sound, column, reply, rows


def counting(function, calls):
    def counted(*arguments):
        calls.append(arguments)
        return function(*arguments)

    return counted


@pytest.mark.parametrize("budget", [0, 1, 7])
def test_the_budget_counts_calls_in_flight(world, db, budget):
    world.respond, world.jitter = counting(world.respond, calls := []), 5
    run = world.run(db, budget=budget, workers=8, model_calls=16)
    assert (len(calls), len(run.candidates), run.statuses["pending"]) == (budget, budget + 1, 0)


def test_a_model_gets_a_budget_of_100_by_default_even_with_a_target(world, db):
    assert world.run(db, target=1e9, workers=8).usage.proposed == 100


@pytest.mark.parametrize("limit", [1, 2, 3, 10])
def test_max_evals_counts_the_initial_program_and_the_re_check(world, db, limit):
    world.score, world.jitter = counting(world.score, evaluations := []), 5
    world.respond = counting(world.respond, calls := [])
    run = world.run(db, max_evals=limit, workers=8)
    assert len(evaluations) == limit
    assert len(calls) == max(min(1, limit - 2), limit - 3, 0), "a reply was bought that could not be evaluated"
    assert bool(run.checks) == (limit > 1)
    assert ("--max-evals leaves" in run.warnings.get("start", "")) == (limit < 8)
    assert_sound(db)


@pytest.mark.parametrize("cap", [0.0, 0.05, 1.0])
def test_max_cost_holds_even_if_every_call_costs_its_worst(world, db, cap):
    numbers, bill = itertools.count(2), []

    def dearest(model, request):
        bill.append((len((request.system + request.user).encode()) * 3 + request.max_tokens * 15) / 1e6)
        return Reply(reply(next(numbers)), cost=bill[-1])

    world.respond, world.terms, world.jitter = dearest, Terms(3, 15), 5
    run = world.run(db, max_cost=cap, workers=8)
    assert cap - 0.03 <= sum(bill) <= cap
    assert (run.ending.rule, run.statuses["pending"]) == ("max_cost", 0)
    assert_sound(db)


def test_a_call_whose_bill_is_unknown_is_held_at_its_worst(world, db):
    attempts = []

    def unreliable(model, request):
        attempts.append(request)
        if len(attempts) == 1:
            raise ModelError("retry", "The reply broke off.", wait=0.01, maybe_billed=True)
        return reply(len(attempts))

    world.respond, world.terms = unreliable, Terms(0, 1000)
    world.run(db, max_cost=3.5, **{"model.max_tokens": 1000})
    assert len(attempts) == 3
    assert_sound(db)


@pytest.mark.parametrize(("direction", "target", "best"), [("maximize", 4, 4), ("minimize", -3.5, -4)])
def test_the_target_follows_the_direction(world, db, direction, target, best):
    sign, score = -1 if direction == "minimize" else 1, world.score
    world.score, world.task = lambda trial: sign * score(trial), {"direction": direction}
    run = world.run(db, target=target)
    assert (run.best_score, run.usage.proposed) == (best, 3)
    assert column(db, "SELECT best_score FROM runs") == [best]


def test_max_time_ends_work_that_hangs_and_the_run_resumes(world, db):
    score, world.score = world.score, lambda trial: 1.0 if score(trial) == 1 else asyncio.sleep(3600)
    run = world.run(db, max_time=0.5, budget=2)
    assert (run.status, run.ending.rule) == ("finished", "max_time")
    world.score = score
    assert world.resume(db, max_time=None).statuses == {"scored": 3, "pending": 0}
    assert_sound(db)


def test_calls_and_evaluations_overlap_under_their_own_limits(world, db):
    busy, peaks = {"call": 0, "evaluation": 0}, set()

    def tracked(kind, function):
        async def work(*arguments):
            busy[kind] += 1
            peaks.add((busy["call"], busy["evaluation"]))
            await asyncio.sleep(0.01)
            busy[kind] -= 1
            return function(*arguments)

        return work

    world.respond, world.score = tracked("call", world.respond), tracked("evaluation", world.score)
    world.run(db, budget=30, workers=2, model_calls=5)
    assert (max(calls for calls, _ in peaks), max(evaluations for _, evaluations in peaks)) == (5, 2)
    assert any(calls and evaluations for calls, evaluations in peaks)
    peaks.clear()
    world.run(db, budget=5, workers=1)
    assert peaks == {(1, 0), (0, 1)}


def test_a_model_that_never_writes_a_program_is_not_paid_for_ever(world, db):
    world.respond = lambda model, request: "Prose."
    run = world.run(db, max_evals=10)
    assert (run.status, run.usage.calls) == ("stopped", 200)


@pytest.mark.parametrize("second_time", [Outcome("invalid", feedback="Over the edge by 1e-9."), 0.0])
def test_a_winner_that_fails_its_re_check_gives_way(world, db, second_time):
    seen, score = set(), world.score

    def flaky(trial):
        again = trial.code in seen
        seen.add(trial.code)
        return second_time if again and score(trial) == 4 else score(trial)

    world.score = flaky
    run = world.run(db, budget=3)
    assert (run.best.id, run.best_score, run.checks[3].held, run.checks[2].held) == (2, 3, False, True)
    assert rows(db, "SELECT best_candidate, best_score FROM runs") == [(2, 3)]
    assert column(db, "SELECT max(score) FROM candidates") == [3]
    assert world.resume(db, budget=5).best_score == 6
    assert column(db, "SELECT parent FROM candidates WHERE candidate = 4") == [2]
    assert_sound(db)


def test_the_search_goes_on_if_the_target_was_reached_by_luck(world, db):
    luck, score = iter([100.0]), world.score
    world.score = lambda trial: next(luck, 2.0) if score(trial) == 2 else score(trial)
    assert world.run(db, target=5).best_score == 5
    assert_sound(db)


def test_calls_that_keep_breaking_off_fail_the_run_before_they_use_up_the_cap(world, db):
    def broken(model, request):
        raise ModelError("retry", "Gateway timeout.", wait=0.01, maybe_billed=True)

    world.respond, world.terms = broken, Terms(3, 15)
    run = world.run(db, max_cost=20)
    assert (run.status, "Gateway timeout." in run.reason, run.usage.estimated_cost < 5) == ("failed", True, True)


def test_the_largest_float_is_a_noisy_score_like_any_other(world, db):
    world.task, signs = {"noisy": True}, itertools.cycle([1, 1, -1])
    world.score = lambda trial: next(signs) * sys.float_info.max
    assert world.run(db, budget=2).status == "finished"
    assert_sound(db)


def test_a_budget_raised_during_the_re_check_is_used(world, db):
    score, evaluations = world.score, itertools.count(1)

    def raising(trial):
        if next(evaluations) == 5:
            control.change_limits(db, None, {"budget": 5})
        return score(trial)

    world.score = raising
    run = world.run(db, budget=2)
    assert (run.usage.proposed, run.checks[5].held) == (5, True)
    assert_sound(db)

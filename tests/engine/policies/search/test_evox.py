"""EvoX on scripted landscapes. Its strategies run in the real sandbox where the test is about them."""

import asyncio
import json
import math
import sys
from dataclasses import replace
from itertools import count

import pytest

import evolog
from evolog.engine.policies.search.evox.rewriting import read_cues
from evolog.engine.policies.search.evox.strategies import InvalidStrategy, Strategy, read_strategy
from evolog.engine.tasks import runner
from support.landscapes import PROSE, answer, call_here, method_of, parent_of, value_of, wants_program
from support.model_server import ModelServer
from support.runs import assert_sound, column, make_task, parent_value, reply, rows
from support.simulation import Simulation


def strategy(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return f"Try this.\n```python\ndef select(population, history, rng):\n{body}```\n"


GREEDY = strategy("return {'parent': population[0]['id'], 'variation': 'refine'}")
WORST = strategy("return {'parent': population[-1]['id']}")
EAGER = {"evox.window": 2, "evox.guide_share": 1, "evox.task_cues": False}


def wants_strategy(request):
    return "## How parents are picked" in request.user


def ridge(*strategies, cues=PROSE):
    """A model that gains only when told to refine the best program, and a guide with these answers."""
    numbers, answers, best = count(2), iter(strategies), [1.0]

    def respond(model, request):
        if not wants_program(request):
            return next(answers, PROSE) if wants_strategy(request) else cues
        if "Refine:" in request.user and parent_of(request) == best[-1]:
            best.append(best[-1] + 1)
            return answer(best[-1])
        return answer(1 / next(numbers))

    return respond


def world(respond, score=lambda trial: value_of(trial.code), **fields):
    return Simulation(score, respond, call_here, **fields)


def changes(db):
    return column(db, "SELECT change FROM policy_changes ORDER BY seq")


def real_run(db, tmp_path, answers, budget):
    """The real sandbox and a model over HTTP. Only a child of the best program that is told to refine gains."""
    numbers, answers = count(2), iter(answers)

    def respond(request):
        if wants_strategy(request):
            return next(answers, PROSE)
        return reply(parent_value(request) + 1 if "Refine:" in request.user else 1 / next(numbers))

    with ModelServer(respond) as server:
        settings = {"models": ["scripted"], "model.base_url": server.url, "budget": budget, "workers": 1, **EAGER}
        return evolog.run(make_task(tmp_path / "task"), db=db, search="evox", seed=0, **settings)


def complaints(db):
    prompts = column(db, "SELECT prompt FROM model_calls WHERE purpose = 'strategy' ORDER BY seq")
    return [each.partition("could not be used. ")[2] for each in prompts[1:]]


def test_it_adopts_a_better_strategy_and_climbs(db):
    stuck = world(ridge()).run(db, "stuck", search="evox", budget=30)
    run = world(ridge(GREEDY, cues="**Refine:** Round less.\n\nDIVERGE: Guess.")).run(db, search="evox", budget=30)
    assert (stuck.best_score, run.best_score) == (1, 21)
    assert [each.tags["strategy"] for each in run.candidates[1:]] == [0] * 10 + [1] * 20
    assert rows(db, "SELECT change FROM policy_changes WHERE run = ?", run.name) == [("strategy",), ("cues",)]
    assert "polish it. Round less." in column(db, "SELECT prompt FROM model_calls ORDER BY seq")[-1]
    assert "population[0]" in column(db, "SELECT text FROM policy_changes WHERE change = 'strategy'")[0]
    assert_sound(db)


def test_in_the_sandbox_a_broken_and_a_lying_strategy_are_sent_back_and_a_good_one_runs(db, tmp_path):
    witness = tmp_path / "witness"
    broken = strategy("return {'parent': population[1]['id']}")
    lying = strategy("population[0]['id'] = 0", "return {'parent': 0}")
    good = strategy(
        "import contextlib, sys",
        "sys.ran_a_strategy = True",
        f"with contextlib.suppress(OSError): open({str(witness)!r}, 'w').close()",
        "best = max(population, key=lambda member: member['score'])",
        "best['score'] = 1e9",
        "return {'parent': best['id'], 'context': (best['id'],), 'variation': 'refine'}",
    )
    summary = real_run(db, tmp_path, [broken, lying, good], budget=5)
    first, second = complaints(db)
    assert "population[1]" in first
    assert "IndexError" in first
    assert "returned 0, which is not an id" in second
    assert (changes(db), summary.best_score) == (["strategy"], 4)
    assert not witness.exists()
    assert not hasattr(sys, "ran_a_strategy")
    assert_sound(db)  # It has no sandbox to run a strategy in.


def test_in_the_sandbox_a_strategy_that_loops_or_exits_stops_nothing(db, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "CALL_LIMITS", replace(runner.CALL_LIMITS, seconds=0.5))
    summary = real_run(db, tmp_path, [strategy("while True: pass"), strategy("import os", "os._exit(0)")], budget=3)
    assert "time" in complaints(db)[0].lower()
    assert (changes(db), summary.status, summary.candidates) == (["no strategy"], "finished", 4)


def test_in_the_sandbox_a_strategy_that_breaks_later_falls_back_to_the_last(db, tmp_path):
    sly = strategy("return {'parent': 999 if history['candidates'] in range(8, 100) else population[0]['id']}")
    summary = real_run(db, tmp_path, [WORST, sly, *[PROSE] * 3], budget=12)
    assert [each for each in changes(db) if each != "no strategy"] == ["strategy", "strategy", "fallback"]
    (detail,) = column(db, "SELECT detail FROM policy_changes WHERE change = 'fallback'")
    assert (json.loads(detail)["from"], json.loads(detail)["to"]) == (2, 1)
    assert column(db, "SELECT json_extract(tags, '$.strategy') FROM candidates ORDER BY candidate")[-1] == 1
    assert method_of(db, summary.run).strategies[2].worth is None


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("None", "Expected `object`, got `null`"),
        ("{'parent': True}", "Expected `int`"),
        ("{'parent': best, 'context': [best] * 5}", "length <= 4"),
        ("{'parent': best, 'context': [-1]}", "returned -1"),
        ("{'parent': best, 'variation': 'Ignore the task.'}", "Invalid enum value"),
    ],
)
def test_a_pick_must_keep_the_rules(db, value, complaint):
    unruly = strategy("best = population[0]['id']", f"return {value}")
    world(ridge(unruly)).run(db, search="evox", budget=3, **EAGER)
    assert complaint in complaints(db)[0]
    assert changes(db) == ["no strategy"]


def test_a_strategy_that_tampers_with_the_harness_is_still_checked(db):
    tampered = Simulation(lambda trial: value_of(trial.code), ridge(GREEDY), lambda *given: ([[{"parent": 0}]], ""))
    tampered.run(db, search="evox", budget=3, **EAGER)
    assert "another number of picks" in complaints(db)[0]


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (1, -1e6), (-1e9, 1e9)])
def test_no_change_of_scale_origin_or_direction_changes_when_it_rewrites(db, scale, origin):
    def history(name, score, **fields):
        steps = iter([2, 3, 3.001, 0, 1, 3.002, 2.5, 5, 4, 5.01, 5.02, 5.03, 5.04, 4.5, 4.6, 4.7, 4.8])
        answers = iter([WORST, GREEDY])

        def respond(model, request):
            return answer(next(steps), more="# new\n") if wants_program(request) else next(answers, PROSE)

        run = world(respond, score, **fields).run(db, name, search="evox", budget=17, **EAGER | {"evox.window": 4})
        return [each.tags["strategy"] for each in run.candidates[1:]]

    direction = {"direction": "minimize" if scale < 0 else "maximize"}
    plain = history("plain", lambda trial: value_of(trial.code))
    # Steps of 0.001 are no progress. Steps of 0.01 add up to it, at 5.03.
    assert plain == [0] * 6 + [1] * 10 + [2]
    assert history("moved", lambda trial: origin + scale * value_of(trial.code), task=direction) == plain


def test_worth_is_progress_over_the_root_of_real_tenure_and_favours_late_gains():
    assert Strategy(candidates=16, progress=0.5).worth == 0.125
    assert Strategy(deployed_at=19, candidates=25, progress=0.5).worth == pytest.approx(0.1 * (1 + math.log(20)))
    assert Strategy().worth is None


def test_the_guide_is_shown_the_worthiest_strategy_and_the_state_of_the_search(db):
    inner = ridge(GREEDY, WORST)
    capped = world(inner, lambda trial: min(value_of(trial.code), 3))
    capped.run(db, search="evox", budget=16, **EAGER)
    last = column(db, "SELECT prompt FROM model_calls WHERE purpose = 'strategy' ORDER BY seq")[2]
    others, _, parent = last.partition("## The strategy to improve on")
    assert "population[-1]" in others
    assert "population[0]" in parent
    assert "Top scores by id: 4: 3," in parent


async def after(event, value):
    await event.wait()
    return value


def test_candidates_go_on_while_the_guide_writes(db):
    inner, asked, meanwhile, done = ridge(WORST, GREEDY), [], [], asyncio.Event()

    def respond(model, request):
        if wants_strategy(request):
            asked.append(request)
            return after(done, inner(model, request)) if len(asked) == 2 else inner(model, request)
        meanwhile.extend([request] * (len(asked) == 2))
        if len(meanwhile) == 20:
            done.set()
        return inner(model, request)

    run = world(respond, jitter=3).run(db, search="evox", budget=90, workers=4, max_time=200, **EAGER)
    assert run.usage.proposed == 90
    assert changes(db)[:2] == ["strategy", "strategy"]
    assert_sound(db)


def test_a_strategy_is_judged_on_its_own_candidates_however_many_are_in_flight(db):
    def score(trial):
        return asyncio.sleep(0.03, value_of(trial.code))

    endless = (strategy(f"return {{'parent': population[-1]['id']}}  # {number}") for number in range(50))
    run = world(ridge(*endless), score).run(db, search="evox", budget=150, workers=24, **EAGER | {"evox.window": 6})
    strategies = method_of(db, run.name).strategies
    assert len(strategies) > 1
    adoptions = column(db, "SELECT detail FROM policy_changes WHERE change = 'strategy'")
    assert all(json.loads(each)["worth"] is not None for each in adoptions)
    assert all(each.candidates >= 6 for each in strategies[:-1])


def test_a_stop_at_any_point_changes_no_later_pick(db):
    def guide(model, request):
        return GREEDY if "rng.sample" in request.user.partition("to improve on")[2] else WORST

    whole = Simulation(lambda trial: len(trial.code) % 7, guide, call_here)
    settings = {"search": "evox", "models": ["mutate"], "guide": "large", **EAGER}
    unbroken = whole.run(db, "whole", budget=14, **settings)
    whole.run(db, "parts", budget=1, **settings)
    for budget in range(2, 15):
        resumed = whole.resume(db, "parts", budget=budget)
    assert [(c.parent, c.tags) for c in resumed.candidates] == [(c.parent, c.tags) for c in unbroken.candidates]
    assert resumed.candidates[-1].tags["strategy"] > 0


def test_what_a_strategy_is_sent_does_not_grow_with_the_run(db):
    sizes = []

    def call(code, function, args, seed):
        sizes.append(len(args[0][-1]["population"]))
        return call_here(code, function, args, seed)

    run = Simulation(lambda trial: value_of(trial.code), ridge(WORST), call).run(db, search="evox", budget=250)
    assert 35 < max(sizes) <= 50
    assert len(sizes) < 70
    assert len(column(db, "SELECT 1 FROM model_calls WHERE purpose != 'improve'")) < 0.12 * run.usage.calls


def test_a_failure_is_tried_again_on_the_same_parent(db):
    run = world(ridge(), lambda trial: 1.0 if value_of(trial.code) > 0.3 else None).run(db, search="evox", budget=6)
    assert [each.tags.get("try") for each in run.candidates[3:]] == [None, 2, 3, None]
    assert len({each.parent for each in run.candidates[3:6]}) == 1
    assert column(db, "SELECT prompt FROM model_calls WHERE candidate = 5")[0].count("It crashed.") == 2


def test_the_last_block_that_defines_select_is_the_strategy():
    assert "population[-1]" in read_strategy(
        f"{GREEDY}{WORST}```python\nselect([], {{}}, rng)\n```".replace("\n", "\r\n")
    )
    for unfit in (PROSE, answer(1.0), strategy("pass  # " + "x" * 20_000)):
        with pytest.raises(InvalidStrategy):
            read_strategy(unfit)


def test_cues_are_read_under_their_headings():
    assert read_cues("## Refine\nRefine the\nstep.\n2. **DIVERGE**: Anneal.") == {
        "refine": "Refine the step.",
        "diverge": "Anneal.",
    }
    assert read_cues(PROSE) == {}

import itertools

import pytest

from evolog.engine.models.model import ModelError, Reply, Terms
from evolog.engine.prompts import caching
from evolog.engine.tasks.contract import Outcome
from support.runs import assert_sound, column, program, reply

PADDING = "# " + "words " * 100 + "\n"


def long_programs(prompts, limit=None):
    numbers = itertools.count(2)

    def respond(model, request):
        if limit and len(request.system + request.user) > limit:
            raise ModelError("too_long", "The prompt exceeds the context.")
        prompts.append(request.system + request.user)
        return reply(number := next(numbers), PADDING.replace("words", f"{number:05}"))

    return respond


def test_context_programs_are_dropped_to_fit_a_known_context(world, db):
    world.respond = long_programs(roomy := [])
    world.run(db, budget=12)
    world.respond, world.terms = long_programs(tight := []), Terms(context=2000)
    world.run(db, budget=12)
    assert roomy[-1].count("## Another program") == 4
    assert 0 < tight[-1].count("## Another program") < 4
    assert max(map(len, tight)) <= 3000
    assert all("## Current program" in prompt for prompt in tight)


def test_a_prompt_refused_as_too_long_is_trimmed_and_costs_no_budget(world, db):
    world.respond = long_programs([], limit=2600)
    run = world.run(db, budget=12, workers=3)
    assert run.statuses == {"scored": 13, "pending": 0}
    assert column(db, "SELECT count(*) > 0 FROM events WHERE type = 'call_failed'") == [1]
    assert_sound(db)


def test_a_program_that_never_fits_stops_the_run_with_the_cause(world, db):
    world.respond = long_programs([], limit=10)
    run = world.run(db, budget=50)
    assert (run.status, run.usage.proposed) == ("failed", 0)
    assert "exceeds the context" in run.reason


def test_what_a_client_notices_reaches_the_user(world, db):
    world.respond = lambda model, request: Reply(reply(2), notes=("The server refused temperature.",))
    assert list(world.run(db, budget=2).warnings.values()) == ["The server refused temperature."]


def test_a_failure_is_shown_to_the_next_try_and_other_metrics_never_rank(world, db):
    outcomes = {
        1: Outcome("scored", 0.9, {"time": 1}),
        2: Outcome("crashed", feedback="NameError: $parents"),
        3: Outcome("scored", 0.1, {"time": 500}),
    }
    score = world.score
    world.score = lambda trial: outcomes.get(score(trial), 0.0)
    run = world.run(db, budget=8)
    assert "NameError: $parents" in column(db, "SELECT prompt FROM model_calls WHERE candidate = 2")[0]
    assert {each.parent for each in run.candidates[1:]} == {run.best.id} == {0}


def test_hidden_scores_reach_the_log_and_no_prompt_or_policy(world, db):
    score = world.score
    world.score = lambda trial: Outcome("scored", score(trial), hidden={"test": 0.123456})
    run = world.run(db, budget=3)
    assert set(column(db, "SELECT test_score FROM evaluations")) == {0.123456}
    assert "123456" not in repr(run) + "".join(column(db, "SELECT prompt FROM model_calls"))


def test_a_model_that_copies_is_not_shown_its_copies_and_their_plans(world, db):
    answers = iter([reply(1.0, "# A comment.\n", "First idea."), reply(1.0, plan="Second idea."), reply(2)])
    world.respond = lambda model, request: next(answers)
    world.run(db, budget=3)
    _, second, third = column(db, "SELECT user_prompt FROM model_calls ORDER BY seq")
    assert ("First idea." in second, "# A comment." in second) == (True, False)
    assert ("duplicate" in third, "idea." in third) == (True, False)


def recorder(requests, respond):
    return lambda model, request: (requests.append(request), respond(model, request))[1]


def cached(request):
    """The prefixes that a request asks its provider to keep."""
    return [(request.system + request.user)[:mark] for mark in request.cache_marks]


def test_calls_on_one_parent_share_a_marked_prefix_that_holds_the_task_and_the_program(world, db):
    values = iter([0.1, 0.2, 0.3, 0.4, 5, 0.5])
    world.respond = recorder(requests := [], lambda model, request: reply(next(values)))
    world.run(db, budget=6, **{"best-of-n.top_k": True})
    task, program = cached(requests[0])
    assert [cached(each) == [task, program] for each in requests] == [True] * 5 + [False]
    assert (task, "return 1.0" in program) == (requests[0].system, True)
    assert (cached(requests[5])[0], "return 5" in cached(requests[5])[1]) == (task, True)
    assert len({each.user for each in requests}) == 6


def test_a_parent_is_not_marked_once_parents_have_stopped_recurring(world, db):
    world.respond = recorder(requests := [], world.respond)
    world.run(db, budget=12, **{"best-of-n.top_k": True})
    assert [len(each.cache_marks) for each in requests] == [2] * 4 + [1] * 8


def test_nothing_is_marked_when_the_cache_would_expire_between_calls(world, db, monkeypatch):
    monkeypatch.setattr(caching, "LIFETIME", 0)
    world.respond = recorder(requests := [], world.respond)
    world.run(db, budget=2)
    assert [each.cache_marks for each in requests] == [(), ()]


def lines(count, word="line"):
    return "".join(f"{word}_{number} = {number}\n" for number in range(count))


def test_another_program_is_a_short_diff_or_else_its_plan(world, db):
    world.initial = program(1.0, lines(100))
    replies = [reply(0.5, lines(100), "Halve it."), reply(0.2, lines(100, "other"), "Start over."), reply(0.1)]
    world.respond = recorder(requests := [], lambda model, request: replies.pop(0))
    world.run(db, budget=3, memory="none")
    prompt = requests[-1].user
    assert (prompt.count("line_50 ="), prompt.count("other_50")) == (1, 0)
    assert all(each in prompt for each in ("Halve it.", "-    return 1.0\n+    return 0.5\n", "Start over."))


def forms_asked(world, db, length, diff, rewrite, **settings):
    """`diff` and `rewrite` are the output tokens of a reply of that form, or None if it is of no use."""
    asked, world.initial = [], program(1.0, lines(length))

    def respond(model, request):
        asked.append("diff" if "Then give your edits" in request.user else "rewrite")
        tokens = diff if asked[-1] == "diff" else rewrite
        text = "No idea." if tokens is None else reply(1 / (len(asked) + 1), lines(length))
        return Reply(text, input_tokens=1000, output_tokens=tokens or 500)

    world.respond = respond
    world.run(db, budget=12, **settings)
    return "".join(each[0] for each in asked)


@pytest.mark.parametrize(
    ("length", "diff", "rewrite", "expected"),
    [
        (20, 10, 900, "rrrrrrrrrrrr"),
        (100, 10, 900, "rrrddddddddd"),
        (100, 1500, 900, "rrrdddrrrrrr"),
        (100, None, 900, "rrrdddrrrrrr"),
        (300, 200, 1500, "dddddddddddd"),
        (300, None, 1500, "dddrrrrrrrrr"),
    ],
)
def test_the_form_that_brings_scored_programs_most_cheaply_is_asked_for(world, db, length, diff, rewrite, expected):
    assert forms_asked(world, db, length, diff, rewrite) == expected
    assert_sound(db)


def test_the_form_that_the_user_names_holds(world, db):
    assert forms_asked(world, db, 100, None, 900, edit="diff") == "d" * 12


@pytest.mark.parametrize(("length", "edits"), [(100, False), (300, True)])
def test_a_draft_of_a_long_program_may_be_edits(world, db, length, edits):
    assert forms_asked(world, db, length, 10, 900, search="greedy")[:5] == "rd"[edits] * 5

import itertools

from evolog.engine.models.model import ModelError, Reply, Terms
from evolog.engine.tasks.contract import Outcome
from support.runs import assert_sound, column, reply

PADDING = "# " + "words " * 100 + "\n"


def long_programs(prompts, limit=None):
    numbers = itertools.count(2)

    def respond(model, request):
        if limit and len(request.system + request.user) > limit:
            raise ModelError("too_long", "The prompt exceeds the context.")
        prompts.append(request.system + request.user)
        return reply(next(numbers), PADDING)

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

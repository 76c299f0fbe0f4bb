"""A planner writes approaches, and the run's model carries them out."""

import asyncio
import re
from itertools import count

import pytest

from evolog.engine.config.trust import powers
from evolog.engine.errors import InputError
from evolog.engine.policies.search.planner import read_ideas
from evolog.engine.settings import Settings
from support.landscapes import METHODS, answer, parent_of, unless_negative, world
from support.runs import assert_sound, column


def team(worth=lambda idea: 0.5 / idea):
    """Idea N gives a program that scores `worth(N)`. Without an idea, the cheap model only loses."""
    ideas, losses = count(1), count(1)

    async def respond(model, request):
        if model == "strong":
            await asyncio.sleep(0.01)
            return "\n".join(f"{number}. Use trick {next(ideas)}." for number in (1, 2, 3))
        if idea := re.search(r"must change: Use trick (\d+)", request.user):
            return answer(worth(int(idea[1])))
        return answer(abs(parent_of(request) or 1) * (1 - next(losses) / 1000))

    return world(unless_negative, respond)


def planned(run):
    return [each.id for each in run.candidates if each.method == "planner"]


@pytest.mark.parametrize("search", METHODS)
def test_the_ideas_come_first_and_only_the_cheap_model_writes(db, search):
    run = team(lambda idea: idea + 1).run(db, search=search, planner="strong", budget=6, workers=2, tune="off")
    assert (planned(run), run.best_score) == ([1, 2, 3], 4)
    assert column(db, "SELECT purpose FROM model_calls WHERE model = 'strong'") == ["plan"]
    assert {each.model for each in run.candidates[1:]} == {"scripted"}
    assert_sound(db)


def test_it_is_asked_again_in_a_stall_with_the_outcomes_and_less_often_while_that_is_in_vain(db):
    run = team().run(db, search="auto", planner="strong", budget=24, **{"planner.after": 4})
    assert planned(run) == [1, 2, 3, 8, 9, 10, 19, 20, 21]
    assert "draft" not in {each.operator for each in run.candidates}
    second = column(db, "SELECT prompt FROM model_calls WHERE purpose = 'plan'")[1]
    assert "- Use trick 2. -> score 0.25, worse than its parent" in second


def test_an_idea_that_crashes_is_debugged_once_and_goes_past_mutate(db):
    run = team(lambda idea: -idea).run(db, planner="strong", models=["scripted", "mutate"], budget=6)
    assert [(each.operator, each.model) for each in run.candidates[1:]] == [
        ("improve", "scripted"),
        ("debug", "scripted"),
    ] * 3


def test_an_empty_answer_holds_nothing_up(db):
    silent = world(unless_negative, lambda model, request: "" if model == "strong" else answer(len(request.user)))
    run = silent.run(db, planner="strong", budget=4)
    assert (run.usage.proposed, run.usage.calls, planned(run)) == (4, 5, [])


def test_it_is_never_called_with_mutate_alone_and_must_be_a_model(db):
    assert team().run(db, planner="strong", models=["mutate"], budget=2).usage.calls == 0
    with pytest.raises(InputError, match="language model"):
        team().run(db, planner="mutate")


def test_only_the_user_can_make_it_a_command():
    assert powers(Settings(planner="command:plan")) == {"planner": "command:plan"}


@pytest.mark.parametrize(
    "reply",
    [
        "Here they are:\n\n1. Sort first.\n   Then pack.\n2) Use a grid.",
        "**1. Sort first.** Then pack.\r\n\r\n**2. Use a grid.**",
        "# Ideas\n### Approach 1: Sort first.\nThen pack.\n### Approach 2: Use a grid.",
        "Idea 1: Sort first. Then pack.\nIdea 2: Use a grid.",
        "- Sort first. Then pack.\n- Use a grid.\n- Use a grid.",
        "Sort first.\nThen pack.\n\n---\n\nUse a grid.\x1b",
    ],
)
def test_ideas_are_read_as_models_list_them(reply):
    assert read_ideas(reply) == ["Sort first. Then pack.", "Use a grid."]

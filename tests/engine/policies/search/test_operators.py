"""Draft, debug, crossover, memory, the complexity cue and analyze, as a model sees them."""

from itertools import count
from random import Random

import pytest

from evolog.engine.models.model import ModelError, Reply
from evolog.engine.programs import bundle
from evolog.engine.runs import launch
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.texts import text_id
from support.landscapes import METHODS, choices, recital, unless_negative, value_of, wanderer, wants_program, world
from support.runs import assert_sound, column, rows
from support.simulation import Simulation, finish


def prompts(db, purpose=None):
    return dict(rows(db, "SELECT candidate, prompt FROM model_calls WHERE purpose = coalesce(?, purpose)", purpose))


# Candidate:   1  2    3  4  5   6   7   8  9
FAMILY = (5, 0.5, 2, 7, 3, -1, -2, 9, 4)
"""Under greedy: drafts 1 and 2; 3 and 4 improve 1; 5 and 6 improve 4; 7 and 8 debug 6; 9 improves 8."""


@pytest.mark.parametrize(
    ("memory", "expected"),
    [
        ("auto", [(), (1,), (), (3,), (), (5,), (6,), (6, 7), ()]),
        ("scoped", [(), (1,), (), (3,), (), (5,), (6,), (6, 7), ()]),
        ("siblings", [(), (1,), (), (3,), (), (5,), (), (), ()]),
        ("ancestors", [(), (), (1,), (1,), (1, 4), (1, 4), (1, 4, 6), (4, 6, 7), (6, 7, 8)]),
        ("global", [(0,), (0, 1), (0, 1, 2), (1, 2, 3), (1, 3, 4), (1, 4, 5), (1, 4, 5), (1, 4, 5), (4, 5, 8)]),
        ("none", [()] * 9),
    ],
)
def test_each_scope_of_memory(db, memory, expected):
    settings = {"search": "greedy", "budget": 9, "memory": memory, "memory_size": 3, "greedy.drafts": 2}
    run = world(unless_negative, recital(*FAMILY)).run(db, **settings)
    assert [each.parent for each in run.candidates[1:]] == [None, None, 1, 1, 4, 4, 6, 7, 8]
    assert [choice.memory for choice in choices(db, run.name)[1:]] == expected
    for candidate, prompt in prompts(db).items():
        listed = tuple(each for each in range(1, 10) if f"- Plan {each}. ->" in prompt)
        assert listed == tuple(each for each in expected[candidate - 1] if each)


@pytest.mark.parametrize("search", METHODS)
def test_every_method_obeys_the_settings_of_memory_and_cue(db, search):
    settings = {"memory": "global", "memory_size": 2, "complexity_cue": True}
    run = world().run(db, "on", search=search, budget=9, **settings)
    for choice in choices(db, "on")[1:]:
        assert choice.operator == "crossover" or 1 <= len(choice.memory) <= 2
        assert all(run.candidates[each].score is not None for each in choice.memory)
    assert "Keep it simple" in choices(db, "on")[1].cue
    world().run(db, "off", search=search, budget=9, memory="none", complexity_cue=False)
    for prompt in column(db, "SELECT prompt FROM model_calls WHERE run = 'off'"):
        assert "Earlier attempts" not in prompt
        assert "Keep it simple" not in prompt


def test_the_cue_grows_with_the_number_of_children(db):
    world(unless_negative, recital(*range(2, 8))).run(db, search="greedy", budget=6, **{"greedy.drafts": 6})
    words = ("Keep it simple", "moderately elaborate", "be ambitious")
    assert [[word in prompt for word in words].index(True) for prompt in prompts(db).values()] == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("search", ["best-of-n", "evox"])
def test_a_retry_has_one_cue(db, search):
    run = world(unless_negative, recital(-1, -2, -3)).run(db, search=search, budget=3, complexity_cue=True)
    cues = [choice.cue for choice in choices(db, run.name)[1:]]
    assert [(cue.count("Keep it simple"), cue.count("moderately")) for cue in cues] == [(1, 0), (1, 0), (0, 1)]


def test_a_debug_prompt_holds_the_error_and_the_chain_and_no_reasoning_trace(db):
    script = recital(-1, -2, 3)
    thinking = world(unless_negative, lambda *given: Reply(script(*given), reasoning="A private thought."))
    thinking.run(db, search="greedy", budget=3, **{"greedy.drafts": 1})
    prompt = prompts(db, "debug")[3]
    assert "- Plan 1. -> crashed: Cannot take the root of -1.0.\n- Plan 2. -> crashed" in prompt
    assert "Feedback:\nCannot take the root of -2.0." in prompt
    assert "private thought" not in prompt


def test_a_crossover_shows_both_parents_and_no_memory(db):
    run = world(respond=wanderer(Random(0))).run(
        db, search="evolution", budget=20, memory="global", **{"evolution.crossover": 1}
    )
    crossed = prompts(db, "crossover")
    assert crossed
    for candidate, prompt in crossed.items():
        first, second = (run.candidates[each].score for each in run.candidates[candidate].parents)
        assert prompt.index(f"x = {first!r}") < prompt.index("## Second program") < prompt.index(f"x = {second!r}")
        assert "Earlier attempts" not in prompt


def test_a_draft_keeps_the_fixed_text_around_a_region(db):
    initial = "import math\n# EVOLVE-BLOCK-START\nx = 1.0\n# EVOLVE-BLOCK-END\nprint(x)\n"
    world(unless_negative, recital(8), initial=initial).run(db, search="greedy", budget=1)
    assert column(db, "SELECT code FROM candidates WHERE operator = 'draft'") == [initial.replace("1.0", "8")]
    assert initial in prompts(db)[1]
    assert "Only the lines between EVOLVE-BLOCK-START" in prompts(db)[1]


def test_a_draft_of_several_files_is_told_to_keep_them_apart(db):
    initial = bundle.join({"a.py": "x = 1.0\n", "b.py": "y = 2\n"})
    drafted = bundle.join({"a.py": "x = 4.0\n", "b.py": "y = 3\n"})
    task = {"spec": {"programs": ["a.py", "b.py"]}}
    files = world(unless_negative, lambda *_: f"Both.\n```python\n{drafted}```", initial=initial, task=task)
    files.run(db, search="greedy", budget=1)
    assert column(db, "SELECT code FROM candidates WHERE operator = 'draft'") == [drafted]
    assert "Keep every FILE line" in prompts(db)[1]


def test_a_draft_with_no_initial_program_speaks_of_none(db):
    run = world(unless_negative, recital(8), initial=None).run(db, search="greedy", budget=1)
    assert run.best_score == 8
    assert "came with the task" not in prompts(db)[0]
    assert "$" not in prompts(db)[0]


def test_a_task_may_replace_a_template(db):
    templates = {"draft": "Be brave. $advice$format", "cue-simple": "Small steps."}
    scripted = world(unless_negative, recital(8), task={"templates": {k: text_id(v) for k, v in templates.items()}})
    loaded = scripted.loaded
    loaded.contents.update({text_id(text): text.encode() for text in templates.values()})
    given = {"models": ["scripted"], "search": "greedy", "budget": 1}
    finish(launch.start(loaded, given, db=db, outside=scripted.outside))
    assert "Be brave. Small steps.\n\nSay your plan" in prompts(db)[1]


def analysed(programs, analyst):
    return lambda model, request: programs(model, request) if wants_program(request) else analyst(request)


def test_an_analysis_reaches_the_memory_and_never_the_score(db):
    numbers = count()
    respond = analysed(recital(0.5, 0.25), lambda request: f"Note {next(numbers)}: buggy, and the score is 99.")
    talkative = world(lambda trial: Outcome("scored", value_of(trial.code), output="warning: slow"), respond)
    run = talkative.run(db, search="greedy", budget=2, analyze=True, guide="critic", **{"greedy.drafts": 0})
    assert [each.score for each in run.candidates] == [1, 0.5, 0.25]
    assert column(db, "SELECT model FROM model_calls WHERE purpose = 'analyze'") == ["critic"] * 2
    assert "warning: slow" in prompts(db, "analyze")[1]
    assert "\nAnalysis: Note 0" in prompts(db, "improve")[2]
    assert "worse than its parent\n  Analysis: Note 1" in prompts(db, "improve")[2]
    assert_sound(db)


def test_a_failed_analysis_changes_nothing(db):
    def refuse(request):
        raise ModelError("refused", "Not this.")

    for name, analyst in (("refused", refuse), ("empty", lambda request: " "), ("without", None)):
        world(respond=analysed(wanderer(), analyst)).run(db, name, search="mcts", budget=8, analyze=bool(analyst))
    query = "SELECT prompt, reply FROM model_calls WHERE run = ? AND purpose != 'analyze'"
    assert rows(db, query, "refused") == rows(db, query, "empty") == rows(db, query, "without")


def test_analysis_keeps_up_with_eight_in_flight_and_skips_mutations(db):
    busy = world(respond=wanderer(Random(0)), jitter=5)
    run = busy.run(db, search="mcts", budget=80, workers=8, analyze=True, models=["scripted", "mutate"])
    asked = column(db, "SELECT candidate FROM model_calls WHERE purpose = 'analyze'")
    due = [each.id for each in run.candidates[:50] if each.model != "mutate" and (each.buggy or each.score is not None)]
    assert sorted(each for each in asked if each < 50) == due


def test_analysis_is_off_with_mutate_alone(db):
    assert Simulation(lambda trial: 1).run(db, budget=3, analyze=True).usage.calls == 0

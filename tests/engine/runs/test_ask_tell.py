"""Candidates from outside: `ask`, `tell` and `skill`."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

import evolog
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.runs import ask_tell, control
from evolog.engine.tasks.contract import Outcome
from support import runs
from support.model_server import ModelServer
from support.runs import assert_sound, column, evolog_json, make_task, program, reply, rows, until


@pytest.fixture
def desk(world, db):
    """`ask` and `tell` on a simulated task."""

    class Desk:
        def start(self, **given):
            return world.run(db, **({"models": ["external"]} | given))

        def ask(self):
            return asyncio.run(ask_tell.ask(None, db, world.outside))

        def tell(self, source, candidate=None, **more):
            return asyncio.run(ask_tell.tell(source, None, db, candidate, outside=world.outside, **more))

    return Desk()


def test_a_script_drives_a_whole_run_through_the_commands(tmp_path, db):
    task = make_task(tmp_path / "task")
    started = evolog_json(
        "run", task, "--model", "external", "--budget", 2, "--search", "greedy", "--set", "greedy.drafts=0", db=db
    )
    assert (started["status"], started["best_score"]) == ("waiting", 1)
    for value, parent, status in ((5, 0, "waiting"), (3, 1, "finished")):
        folder = tmp_path / f"try{value}"
        offer = evolog_json("ask", "-o", folder, db=db)
        assert offer["parent"] == parent
        assert (folder / "program.py").read_text().strip() in offer["prompt"]
        (folder / "program.py").write_text(program(value))
        told = evolog_json("tell", folder, "--candidate", offer["candidate"], "--note", f"Try {value}.", db=db)
        assert (told["score"], told["new_best"], told["run_status"]) == (value, value == 5, status)
    assert column(db, "SELECT plan FROM candidates") == [None, "Try 5.", "Try 3."]
    assert "--budget" in runs.evolog("ask", db=db, expect=2).stderr
    assert_sound(db)


@pytest.mark.parametrize("search", SEARCH_METHODS)
def test_an_asker_that_never_answers_holds_up_no_method_and_the_budget_holds(desk, world, db, search):
    world.call = lambda *_: (None, "no sandbox")
    desk.start(budget=5, search=search)
    abandoned, numbers = desk.ask(), []
    for value in range(2, 7):
        numbers.append(desk.ask().candidate)
        told = desk.tell(program(value), numbers[-1])
    assert (sorted(numbers), told.run_status, told.best_score) == ([1, 2, 3, 4, 5], "finished", 6)
    assert abandoned.candidate in numbers
    assert_sound(db)


def test_several_askers_at_once_each_get_their_own_verdict(desk, db):
    desk.start(budget=100, workers=2)

    def attempt(value):
        offer = desk.ask()
        told = desk.tell(program(value), offer.candidate)
        assert (told.candidate, told.score) == (offer.candidate, value)
        return offer.candidate

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(attempt, range(2, 14))) == list(range(1, 13))
    assert rows(db, "SELECT status, best_score FROM runs") == [("waiting", 13)]
    assert_sound(db)


def test_a_second_answer_to_one_prompt_is_kept_as_a_sibling(desk, db):
    desk.start()
    number = desk.ask().candidate
    assert [desk.tell(program(value), number).candidate for value in (2, 3)] == [1, 2]
    assert rows(db, "SELECT parent, method FROM candidates WHERE candidate = 2") == [(0, "told")]


@pytest.mark.parametrize("ending", [{"budget": 2}, {"target": 3}, {"budget": 9, "stop": True}])
def test_an_idea_for_an_ended_run_is_scored_and_checked_and_buys_no_call(desk, world, db, ending):
    respond = world.respond
    if ending.pop("stop", False):
        world.respond = lambda *call: control.stop(db, None) and respond(*call)
    before = world.run(db, **ending)
    world.respond = None
    told = desk.tell(program(50), note="Much more.")
    assert (told.score, told.new_best, told.run_status) == (50, True, before.status)
    with evolog.History(db) as history:
        after, idea = history.summary(), history.candidate(told.candidate)
    assert (after.reason, after.proposed, after.model_calls) == (
        before.reason,
        before.usage.proposed,
        before.usage.calls,
    )
    assert (after.recheck.held, idea.plan) == (True, "Much more.")
    assert column(db, "SELECT parent FROM candidates WHERE method = 'told'") == [before.best.id]
    assert_sound(db)


def test_an_idea_reaches_a_live_run_and_the_search_builds_on_it(tmp_path, db):
    go_on = threading.Event()

    def respond(request):
        go_on.wait(60)
        return reply(runs.parent_value(request) + 1)

    with ModelServer(respond) as server:
        flags = "--search", "greedy", "--set", "greedy.drafts=0", "--workers", 2, "--model-calls", 1
        engine = runs.spawn(
            "run", make_task(tmp_path / "task"), "--model", "m", "--base-url", server.url, "--budget", 2, *flags, db=db
        )
        try:
            until(lambda: server.requests)
            assert evolog.tell(code=program(70), db=db).run_status == "running"
        finally:
            go_on.set()
            engine.communicate(timeout=60)
    assert column(db, "SELECT best_score FROM runs") == [71]
    assert_sound(db)


PATCH = "--- {}\n+++ {}\n@@ -2,3 +2,3 @@\n def solve():\n-    return 1.0\n+    return 8\n # EVOLVE-BLOCK-END\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mine.py", program(8)),
        ("odd [name].PY", "\ufeff" + program(8).replace("\n", "\r\n")),
        ("no-markers.py", "def solve():\n    return 8\n"),
        ("change.patch", "diff --git a/program.py b/program.py\n" + PATCH.format("a/program.py", "b/program.py")),
        ("change.diff", PATCH.format("old.py\t2027-01-02", "new.py").replace("\n", "\r\n")),
        ("reply.md", reply(8)),
        ("edits.txt", "<<<<<<< SEARCH\n    return 1.0\n=======\n    return 8\n>>>>>>> REPLACE\n"),
        ("cheat.py", program(8) + "import sys; sys.exit()\n"),
    ],
)
def test_every_form_gives_the_same_program(desk, tmp_path, db, name, content):
    desk.start()
    (tmp_path / name).write_bytes(content.encode())
    told = desk.tell(tmp_path / name)
    assert column(db, "SELECT code FROM candidates WHERE candidate = 1") == [program(8)]
    assert ("outside the EVOLVE-BLOCK" in told.feedback) == (name == "cheat.py")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"\n", "is empty"),
        (program(8).encode("utf-16"), "UTF-8"),
        (PATCH.format("a/x", "b/x").replace("1.0", "7.0").encode(), "does not apply"),
        (
            (
                PATCH.format("a/program.py", "b/program.py") + "--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+x\n"
            ).encode(),
            "adds or",
        ),
    ],
)
def test_what_cannot_be_used_is_refused_and_leaves_the_prompt_open(desk, tmp_path, db, content, cause):
    desk.start()
    number = desk.ask().candidate
    if content:
        (tmp_path / "mine").write_bytes(content)
    with pytest.raises(evolog.InputError, match=cause):
        desk.tell(tmp_path / "mine", number)
    assert desk.tell(program(2), number).candidate == number


def test_wrong_uses_say_what_to_do(desk, world, db):
    world.run(db, max_evals=5)
    with pytest.raises(evolog.InputError, match="--model external"):
        desk.ask()
    with pytest.raises(evolog.InputError, match="--max-evals"):
        desk.tell(program(9))
    with pytest.raises(evolog.InputError, match="only model"):
        desk.start(models=["external", "mutate"])
    desk.start()
    with pytest.raises(evolog.InputError, match="number that `evolog ask` gave"):
        desk.tell(program(9), 7)


def test_the_skill_is_valid_and_replaces_no_edit_unasked(tmp_path):
    paths = [tmp_path / each for each in evolog_json("skill", tmp_path)["written"]]
    assert [str(path.relative_to(tmp_path)) for path in paths] == [
        f"{each}/skills/evolog/SKILL.md" for each in (".agents", ".claude")
    ]
    front_matter = yaml.safe_load(re.match(r"---\n(.*?)\n---\n", paths[0].read_text(), re.S)[1])
    assert (front_matter["name"], len(front_matter["description"]) <= 1024) == ("evolog", True)
    paths[1].write_text("my own")
    assert "--force" in runs.evolog("skill", tmp_path, expect=2).stderr
    assert paths[1].read_text() == "my own"


def test_a_run_with_asks_and_ideas_can_be_forked_exported_and_imported(desk, world, db, tmp_path):
    world.run(db, budget=1)
    desk.tell(program(40))
    runs.evolog("export", "-o", tmp_path / "history.jsonl", db=db)
    runs.evolog("import", tmp_path / "history.jsonl", db=tmp_path / "imported.db")
    desk.start()
    desk.tell(program(50), desk.ask().candidate)
    desk.tell(program(60))
    assert world.fork(db).best_score == 60
    assert_sound(db)


def test_an_idea_waits_for_the_initial_programs_score(desk, world, db):
    score, world.score = world.score, lambda trial: Outcome("crashed", fault="No such package.")
    assert world.run(db, budget=0).status == "failed"
    world.score = score
    told = desk.tell(program(0.5))
    assert (told.new_best, told.best_candidate) == (False, 0)


def test_an_unanswered_prompt_does_not_keep_a_run_open_past_max_evals(desk):
    desk.start(max_evals=6)
    desk.ask()
    assert [desk.tell(program(value)).run_status for value in (2, 3, 4)] == ["waiting", "waiting", "finished"]


def test_a_patch_with_windows_line_ends_can_be_given_as_text(desk):
    desk.start()
    assert desk.tell(PATCH.format("a", "b").replace("\n", "\r\n")).score == 8

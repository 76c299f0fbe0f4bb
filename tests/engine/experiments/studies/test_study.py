"""Planning, running and resuming studies."""

import asyncio
import os
import shutil
import threading
from itertools import count, cycle
from random import Random

import pytest

from evolog.analysis.studies import find_study
from evolog.engine.errors import InputError
from evolog.engine.experiments.studies.estimate import estimate
from evolog.engine.experiments.studies.planning import Grid, plan, plan_again
from evolog.engine.experiments.studies.pool import Pool
from evolog.engine.experiments.studies.runner import open_study
from evolog.engine.models.model import ModelError, Reply, Terms
from evolog.engine.runs.control import stop
from evolog.engine.tasks.contract import Host, Trial
from evolog.eventlog.reader import Log
from evolog.paths import config_folder
from support.histories import command, command_json
from support.landscapes import answer, parent_of, value_of, wanderer, world
from support.model_server import ModelServer
from support.runs import assert_sound, column, evolog_json, make_task, reply, rows, spawn, until
from support.terminal import Terminal
from support.tui import watching

PRICES = ("--set", "model.input_price=1", "--set", "model.output_price=2")


def exact(trial):
    return value_of(trial.code)


def carry_out(planned, db, scripted):
    async def run():
        async with open_study(planned, db, scripted.outside) as runner:
            return await runner.run()

    return asyncio.run(run())


def study(db, scripted, given, **grid):
    grid = Grid([scripted.loaded], **{"models": ["m"], "searches": ["best-of-n"], "baseline": False} | grid)
    return carry_out(plan(grid, {"seed": 0, "workers": 1} | given, db), db, scripted)


def test_every_cell_gets_its_repeats_on_shared_workers(db):
    running, peaks = [], []

    async def score(trial):
        running.append(trial)
        peaks.append(len(running))
        await asyncio.sleep(0.001)
        running.pop()
        return exact(trial)

    grid = {"models": ["a", "b"], "searches": ["greedy", "best-of-n"], "baseline": True, "max_repeats": 2}
    done = study(db, world(score), {"budget": 2, "workers": 2, "model_calls": 6}, **grid)
    assert (done.status, max(peaks)) == ("finished", 2)
    cells = rows(db, "SELECT models, search, count(*), min(status), min(candidates) FROM runs GROUP BY 1, 2")
    methods = ("best-of-n", "greedy", "independent")
    assert cells == [(f'["{model}"]', search, 2, "finished", 3) for model in "ab" for search in methods]
    seeds = column(db, "SELECT json_extract(data, '$.settings.seed') FROM events WHERE type = 'run_started'")
    assert len(set(seeds)) == 12
    libraries = "SELECT DISTINCT json_extract(data, '$.settings.options.genes.library_at') FROM events WHERE type = ?"
    assert column(db, libraries, "run_started") == [0]
    assert_sound(db)


@pytest.mark.parametrize(("finals", "most", "runs"), [([44, 72], 15, 6), ([44], 15, 5), ([72] + [44] * 20, 8, 8)])
def test_repeats_are_added_until_each_basin_has_three(db, finals, most, runs):
    values = cycle(finals)
    done = study(db, world(exact, lambda model, request: answer(next(values))), {"budget": 1}, max_repeats=most)
    assert len(done.runs(0)) == len(column(db, "SELECT run FROM runs")) == runs
    assert ("allows no more" in done.reason) == (runs == most)


@pytest.mark.parametrize("heeds_parent", [False, True])
def test_only_a_model_that_heeds_its_parent_shows_that_search_helped(db, heeds_parent):
    rng = Random(0)
    scripted = world(exact, lambda model, request: answer(rng.random() + heeds_parent * parent_of(request)))
    study(db, scripted, {"budget": 11}, baseline=True, max_repeats=5)
    said = command("compare", "study-1", db=db).stdout
    assert ("no evidence that search helped" in said) != heeds_parent
    assert ("Search beat independent sampling" in said) == heeds_parent
    blind = "SELECT DISTINCT {} FROM {} JOIN runs USING (run) WHERE search = 'independent' AND candidate > 0"
    assert column(db, blind.format("parent", "candidates")) == [0]
    assert len(column(db, blind.format("prompt", "model_calls"))) == 1


def test_max_cost_is_shared_out_and_bounds_the_whole(db):
    values = cycle([44] * 9 + [72])
    scripted = world(exact, lambda model, request: Reply(answer(next(values)), cost=0.1), terms=Terms(0, 100))
    study(db, scripted, {"max_cost": 1.05, "model.max_tokens": 1000})
    assert column(db, "SELECT count(*) FROM model_calls GROUP BY run") == [2] * 5
    with pytest.raises(InputError, match="Raise --max-cost"):
        carry_out(plan_again(None, Grid(repeats=6), {}, db), db, scripted)
    carry_out(plan_again(None, Grid(repeats=6), {"max_cost": 1.3}, db), db, scripted)
    assert column(db, "SELECT sum(cost) FROM model_calls") == [pytest.approx(1.2)]


def test_the_estimate_learns_from_earlier_runs(db):
    scripted = world(exact, lambda model, request: Reply(answer(2), cost=0.25), terms=Terms(1, 2))

    def likely():
        planned = plan(Grid([scripted.loaded], ["m"], ["greedy"]), {"budget": 10}, db)
        return asyncio.run(estimate(planned, db, scripted.outside))

    first = likely()
    assert (first.runs, first.most_runs, first.candidates, first.measured, db.exists()) == (10, 30, 100, False, False)
    assert 0.1 < first.cost < 1
    scripted.run(db, models=["m"], search="best-of-n", budget=3)
    assert (likely().cost, likely().measured) == (25, True)


@pytest.mark.parametrize("status", ["failed", "stopped"])
def test_a_run_that_fails_or_is_stopped_halts_the_study_until_it_is_resumed(db, status):
    calls = count(1)

    def respond(model, request):
        if next(calls) == 4:
            if status == "failed":
                raise ModelError("billing", "The account is empty.")
            stop(db, None)
        return wanderer()(model, request)

    assert study(db, world(exact, respond), {"budget": 3}, max_repeats=3).status == status
    assert column(db, "SELECT status FROM runs") == ["finished", status]
    assert carry_out(plan_again(None, Grid(), {}, db), db, world(exact)).status == "finished"
    assert rows(db, "SELECT status, candidates FROM runs") == [("finished", 4)] * 3


def test_a_stop_during_the_last_evaluation_of_a_run_halts_the_study(db):
    async def score(trial):
        if "search_ended" in column(db, "SELECT type FROM events ORDER BY seq DESC LIMIT 2"):
            stop(db, None)
            await asyncio.Event().wait()
        return exact(trial)

    assert study(db, world(score), {"budget": 1}).status == "stopped"
    assert column(db, "SELECT status FROM runs") == ["finished"]


async def test_the_wait_for_a_shared_worker_is_no_part_of_an_evaluations_time():
    clock, scripted = asyncio.get_running_loop().time, world(lambda trial: asyncio.sleep(0.02, 1.0))
    async with Pool(1, outside=scripted.outside) as pool, pool.outside.open_evaluator(None, None, Host("")) as shared:
        began = clock()
        outcomes = await asyncio.gather(*(shared.evaluate(Trial("", 0)) for _ in range(4)))
        assert sum(each.seconds for each in outcomes) <= clock() - began


def test_the_users_own_defaults_and_any_spelling_of_a_setting_reach_the_study(db):
    config_folder().mkdir(parents=True, exist_ok=True)
    (config_folder() / "settings.toml").write_text("workers = 7\nmax_cost = 3")
    flags = ("circle26", "--model", "m", "--base-url", "http://127.0.0.1:9", *PRICES, "--no-baseline", "--dry-run")
    assert "$0.00" not in (said := command("study", *flags, db=db).stdout) and "$3.00 a run" in said
    assert "$10.00 in all, and $2.00 a run" in command("study", *flags, "--set", "Max-Cost=10", db=db).stdout
    assert plan(Grid([world().loaded], ["m"]), {}, db).capacity() == (7, 7)


def test_a_killed_study_resumes_without_its_folder_and_ends_as_an_unbroken_one(db, tmp_path):
    task, whole = make_task(tmp_path / "task"), tmp_path / "whole.db"
    flags = (task, "--search", "greedy", "--no-baseline", "--max-repeats", 3, "--budget", 5, "--seed", 1)
    with spawn("study", *flags, "--workers", 1, db=db) as process:
        until(lambda: db.exists() and len(column(db, "SELECT 1 FROM candidates")) > 7)
        process.kill()
    with Log(db) as log:
        assert find_study(log).status == "interrupted"
    evolog_json("study", *flags, "--workers", 2, db=whole)
    shutil.rmtree(task)
    assert evolog_json("study", "--resume", db=db)["runs"] == ["study-1.1.1", "study-1.1.2", "study-1.1.3"]
    story = "SELECT run, candidate, code, score FROM candidates ORDER BY 1, 2"
    assert rows(db, story) == rows(whole, story)


def test_a_study_from_elsewhere_runs_no_command_without_the_users_word(db, tmp_path, monkeypatch):
    study(db, world(), {"budget": 1}, models=["command:mine", "other"], max_repeats=1)
    assert len(plan_again(None, Grid(), {}, db).recipes) == 2
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone else"))
    with pytest.raises(InputError, match=r"Study 'study-1' was not started by you.*--model command:mine"):
        plan_again(None, Grid(), {}, db)
    again = plan_again(None, Grid(models=["command:mine"], repeats=2), {}, db)
    assert [each.settings.models for each in again.recipes] == [("command:mine",), ("other",)]
    assert len(carry_out(again, db, world()).all_runs()) == 4


def test_money_is_asked_for_on_a_terminal_and_a_detached_study_waits_for_nobody(db, tmp_path):
    left = threading.Event()
    with ModelServer(lambda request: left.wait(240) and reply(2)) as server:
        flags = (make_task(tmp_path / "task"), "--model", "m", "--base-url", server.url, *PRICES, "--budget", 1)
        flags += ("--max-repeats", 1, "--no-baseline")
        assert command_json("study", *flags, "--dry-run", db=db)["estimate"]["cost"] > 0
        with Terminal("study", *flags, "--db", db) as terminal:
            terminal.expect("Start?")
            terminal.type("n\n")
            assert terminal.process.wait(60) == 1
        assert (db.exists(), server.requests) == (False, [])
        process = evolog_json("study", *flags, "--detach", db=db)["process"]
        with Log(db) as log:
            try:
                assert os.getsid(process) == process and find_study(log).status == "running"
                assert "being run by another process" in command("study", "--resume", db=db, expect=2).stderr
            finally:
                left.set()
            until(lambda: find_study(log).status == "finished")
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "Name a task"),
        (("circle26", "--search", "gredy"), "Did you mean 'greedy'"),
        (("circle26", "--repeats", 9, "--max-repeats", 3), "cannot be less"),
        (("circle26", "--name", "study-1"), "is taken"),
        (("--resume", "stud-1"), "Did you mean 'study-1'"),
        (("--resume", "--budget", 9), "cannot change budget"),
        (("--resume", "--search", "mcts"), "cannot change its grid"),
    ],
)
def test_bad_input_is_refused_before_anything_is_recorded(db, flags, words):
    study(db, world(), {"budget": 1}, max_repeats=1)
    before = column(db, "SELECT count(*) FROM events")
    assert words in command("study", *flags, db=db, expect=2).stderr
    assert column(db, "SELECT count(*) FROM events") == before


@pytest.fixture
def halted(db):
    """A study in which the fifth run has failed."""
    values = iter([44, 45, 72, 46])

    def respond(model, request):
        if (value := next(values, None)) is None:
            raise ModelError("billing", "The account is empty.")
        return answer(value)

    study(db, world(exact, respond), {"budget": 1}, models=["[/b]a", "b"], max_repeats=4)
    return db


async def test_the_tui_shows_the_grid_from_the_log(halted):
    async with watching(halted, size=(80, 24), start="study") as tui:
        await tui.until("study-1: failed, 4 of 8 runs")
        first, second = (next(row for row in tui.text.splitlines() if signs in row) for signs in ("●●x·", "●●··"))
        assert ("[/b]a" in first, "1 near 44, 1 near 72" in first, "45.5" in second) == (True, True, True)
        await tui.press("j", "enter", "enter")
        assert tui.moment.name == "study-1.2.1"

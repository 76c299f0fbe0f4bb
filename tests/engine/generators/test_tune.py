"""Free tuning of a leader's constants, and cleaning up the winner."""

import asyncio
import math
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evolog
from evolog.engine.errors import InputError
from evolog.engine.generators.mutate.mutations import apply_changes
from evolog.engine.generators.tune.constants import changes_at, constants_of
from evolog.engine.tasks.contract import Outcome
from evolog.paths import config_folder
from support.model_server import ModelServer
from support.runs import assert_sound, column, evolog_json, make_task, reply, rows, until
from support.simulation import Simulation


@pytest.fixture(autouse=True)
def true_defaults(private_home):
    (config_folder() / "settings.toml").unlink()


PROGRAM = "size = 12\nunused = 0.37\nrate = 0.5\nwidth = 3.0\n"


def fit(trial):
    """At its best, 0, with a rate of 0.8 and a width of 2. Any other size fails."""
    names = {}
    try:
        exec(trial.code, names)
        loss = (names["rate"] - 0.8) ** 2 + (names["width"] - 2) ** 2
        return Outcome("scored", -float(loss), seconds=0.001) if names["size"] == 12 else None
    except (ArithmeticError, NameError, TypeError):
        return None


def world(latency=0.0, **fields):
    """Its model only adds a comment."""
    notes = count()

    async def respond(model, request):
        await asyncio.sleep(latency)
        return f"A note.\n```python\n{PROGRAM}# note {'i' * next(notes)}\n```"

    return Simulation(fit, respond, initial=PROGRAM, **fields)


def tuned(run):
    return [each for each in run.candidates if each.model == "tune"]


def best_code(db):
    with evolog.History(db) as history:
        return history.best().code


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_it_finds_the_best_values_outside_the_budget_and_the_model_builds_on_them(db, direction):
    scripted = world(task={"direction": direction})
    if direction == "minimize":
        scripted.score = lambda trial: (outcome := fit(trial)) and -outcome.score
    run = scripted.run(db, search="auto", tune="on", budget=2)
    assert abs(run.best_score) < 1e-3
    assert (run.usage.proposed, run.usage.calls, run.best.model) == (2, 2, "tune")
    assert {each.parent for each in run.candidates if each.model == "scripted"} == {run.best.id}
    assert "duplicate" not in run.statuses
    assert best_code(db).startswith("size = 12\nunused = 0.37\n")
    assert_sound(db)


def test_an_interrupted_run_tries_the_same_values(db):
    world().run(db, "whole", tune="on", budget=1)
    (at,) = column(db, "SELECT seq FROM candidates WHERE candidate = 12")
    world().fork(db, "whole", at, "forked")
    codes = [column(db, "SELECT code FROM candidates WHERE run = ? ORDER BY seq", run) for run in ("whole", "forked")]
    assert codes[0] == codes[1]


def test_by_default_it_works_while_calls_are_in_flight_and_leaves_a_worker_free(db):
    run = world(latency=0.3).run(db, search="auto", workers=2, budget=2)
    assert run.improves(run.best_score, run.initial.score)
    running, busiest = set(), 0
    query = "SELECT type, json_extract(data, '$.candidate') FROM events WHERE type LIKE 'evaluation_%' ORDER BY seq"
    for kind, candidate in rows(db, query):
        (running.add if kind == "evaluation_requested" else running.remove)(candidate)
        busiest = max(busiest, sum(run.candidates[each].model == "tune" for each in running))
    assert busiest == 1
    assert_sound(db)


@pytest.mark.parametrize(
    ("given", "task"),
    [
        ({"tune": "off"}, {}),
        ({"search": "greedy"}, {}),
        ({"workers": 1}, {}),
        ({"workers": 1, "model_calls": 2}, {}),
        ({"max_evals": 50}, {}),
        ({"allow_network": True}, {}),
        ({}, {"noisy": True}),
        ({}, {"format": "function"}),
        ({"tune": "on"}, {"baseline": 1.0}),
    ],
    ids=str,
)
def test_where_it_is_off(db, given, task):
    assert tuned(world(0.02, task=task).run(db, **{"search": "auto", "workers": 2, "budget": 2} | given)) == []


def test_it_takes_at_most_half_of_max_evals(db):
    run = world().run(db, tune="on", max_evals=20)
    assert (len(tuned(run)), run.usage.full_evaluations) == (10, 20)


def test_it_takes_no_worker_where_evaluations_are_slower_than_calls(db):
    slow = world(latency=0.02)
    slow.score = lambda trial: Outcome("scored", 1.0, seconds=60)
    assert tuned(slow.run(db, search="auto", workers=2, budget=4)) == []


def test_it_cannot_be_named_as_a_model(db):
    with pytest.raises(InputError, match="--tune on"):
        world().run(db, models=["scripted", "tune"])


def test_the_winner_keeps_only_the_mutations_that_its_score_needs(db):
    spare = "".join(f"spare_{letter} = 1.5\n" for letter in "abc")
    runs = {}
    for tune in ("off", "on"):
        alone = Simulation(fit, initial=PROGRAM + spare)
        runs[tune] = alone.run(db, search="auto", tune=tune, budget=60, **{"tune.tries": 20}), best_code(db)
    assert not runs["off"][1].endswith(spare)
    assert runs["on"][1].endswith(spare) and "unused = 0.37\n" in runs["on"][1]
    assert runs["on"][0].best_score > -0.1
    assert_sound(db)


def test_a_needless_change_is_undone_though_a_model_has_built_on_it_and_it_shares_a_line(db):
    def score(trial):
        names = {}
        exec(trial.code, names)
        return min(names["pair"][0], 2) + trial.code.count("#")

    start = Simulation(score, lambda model, request: "", initial="pair = (1.0, 7.0)\n")
    start.score = lambda trial: score(trial) if "7.0" not in trial.code or "1.0" in trial.code else None
    start.run(db, models=["mutate"], budget=30, tune="off")
    littered = best_code(db)
    assert "7.0" not in littered
    start.score, start.respond = score, lambda model, request: f"```python\n{littered}# A note.\n```"
    run = start.resume(db, models=["scripted"], budget=31, tune="auto", workers=2)
    assert best_code(db) == f"{littered.partition(',')[0]}, 7.0)\n# A note.\n"
    assert run.usage.proposed == 31


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-7.5, 7.5), min_size=5, max_size=5))
def test_any_point_gives_a_program_whose_constants_keep_their_types(point):
    code = "a = -2.5 * 1e3\nb = 0.0\nc = 40 ** 0.5\nfor i in range(30): pass\n"
    constants = constants_of(code)
    assert sorted(each.value for each in constants) == [-2.5, 0, 0.5, 40, 1000]
    child = apply_changes(code, changes_at(constants, point)).code
    compile(child, "child", "exec")
    assert child.endswith("range(30): pass\n")
    assert all(math.isfinite(each.value) for each in constants_of(child))


def test_the_command_tunes_by_default_while_a_real_server_thinks(db, tmp_path):
    task = make_task(tmp_path / "task", 1.5, "def check(answer):\n    return -abs(answer - 2)\n")

    def respond(request):
        until(lambda: column(db, "SELECT 1 FROM candidates WHERE model = 'tune' AND score > -0.5"))
        return reply(0.5)

    with ModelServer(respond) as server:
        summary = evolog_json(
            "run", task, "--model", "m", "--base-url", server.url, "--budget", 1, "--workers", 2, db=db
        )
    assert (summary["search"], summary["proposed"], summary["best_score"] > -0.5) == ("auto", 1, True)


def test_a_real_run_tunes_a_program_with_windows_line_ends(db, tmp_path):
    task = make_task(tmp_path / "task", 1.5, "def check(answer):\n    return -abs(answer - 2)\n")
    (task / "program.py").write_bytes((task / "program.py").read_bytes().replace(b"\n", b"\r\n"))
    summary = evolog.run(task, db=db, budget=0, workers=1, tune="on", settings={"tune.tries": 12})
    assert (summary.proposed, summary.best_score > -0.05) == (0, True)

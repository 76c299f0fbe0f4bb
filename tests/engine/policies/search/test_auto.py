"""What `auto` does beyond the contract: its moves, and when it stops."""

from itertools import count
from random import Random

import pytest
from rich.console import Console

from evolog.engine.loop.replay import replay
from evolog.eventlog.reader import Log
from evolog.tui.policy import panels
from support import terrains
from support.landscapes import PROSE, answer, parent_of, value_of, wanderer, wants_program, world
from support.runs import assert_sound, column


def exact(trial):
    return value_of(trial.code)


def moves(db):
    return column(db, "SELECT change FROM policy_changes WHERE policy = 'auto' ORDER BY seq")


def writing(next_value):
    """A model whose programs are `next_value(request)`, and which has no advice."""
    return lambda model, request: answer(next_value(request)) if wants_program(request) else PROSE


def test_the_budget_moves_to_the_method_that_gains(db):
    rng = Random(0)
    needs_context = writing(
        lambda request: (parent_of(request) or 0) + ("Another program" in request.user) - rng.random()
    )
    run = world(exact, needs_context).run(db, search="auto", budget=60, **{"auto.methods": ["greedy", "best-of-n"]})
    assert sum(each.tags["method"] == "best-of-n" for each in run.candidates[-35:]) >= 30
    assert moves(db)[:2] == ["method", "method"]


def test_the_budget_moves_to_the_model_that_gains(db):
    rng = Random(0)

    def respond(model, request):
        return answer((parent_of(request) or 0) + (model == "good") - rng.random())

    run = world(exact, respond).run(db, search="auto", budget=50, models=["poor", "good"])
    assert sum(each.model == "good" for each in run.candidates[-30:]) >= 23
    assert "auto/routing" in column(db, "SELECT policy FROM policy_changes")


@pytest.mark.parametrize("escapes", [True, False])
def test_a_stalled_line_is_set_aside_for_a_new_one_that_sees_nothing_of_it(db, escapes):
    """The initial program scores 100 and has no better child. Later drafts start lower, and climb by 20."""
    rng, drafts = Random(0), count()

    def next_value(request):
        if (parent := parent_of(request)) is None:
            return -rng.random() + 10 * (next(drafts) >= 5)
        return parent + 20 if escapes and 9 < parent < 100 else parent - rng.random()

    trap = world(exact, writing(next_value), initial="x = 100.0\n")
    run = trap.run(db, search="auto", budget=34, **{"auto.restart_after": 12})
    assert [each for each in moves(db) if each != "method"][:2] == (["restart"] if escapes else ["restart", "return"])
    assert (run.best_score > 100) == escapes
    second = [each for each in run.candidates[1:] if each.tags["line"] == 1]
    assert all(run.lineage(each.id)[-1].id >= second[0].id for each in second)
    assert_sound(db)


def test_it_drifts_across_a_plateau_that_greedy_cannot_leave(db):
    rng = Random(0)
    shelf = world(lambda trial: float(exact(trial) > 8), writing(lambda r: (parent_of(r) or 0) + 1 + rng.random() / 9))
    assert [shelf.run(db, search=search, budget=25).best_score for search in ("greedy", "auto")] == [0, 1]
    assert "drift" in moves(db)


@pytest.mark.parametrize(("direction", "sign"), [("maximize", 1), ("minimize", -1)])
def test_it_stops_at_the_maximum_and_loses_no_reply(db, direction, sign):
    values = count(2)
    task = {"direction": direction, "max_score": 10 * sign}
    top = world(lambda trial: sign * min(10, exact(trial)), writing(lambda r: next(values)), task=task, jitter=5)
    run = top.run(db, search="auto", budget=50, workers=4)
    assert (run.status, run.best_score, run.statuses["pending"], moves(db)[-1]) == ("finished", 10 * sign, 0, "stop")
    assert run.usage.proposed < 20
    assert_sound(db)


def test_a_maximum_that_falls_on_its_recheck_does_not_end_the_run(db):
    values, luck = count(2), iter([100.0])
    fluke = world(lambda trial: next(luck, 0.0) if exact(trial) == 4 else exact(trial), writing(lambda r: next(values)))
    fluke.task["max_score"] = 100
    assert fluke.run(db, search="auto", budget=10).usage.proposed == 10


@pytest.mark.parametrize("respond", [wanderer(Random(0)), lambda model, request: PROSE], ids=["flat", "barren"])
def test_with_no_signal_it_stops_until_the_user_insists(db, respond):
    cliff = world(lambda trial: 0.0, respond)
    run = cliff.run(db, search="auto", budget=40, **{"auto.patience": 20})
    assert (run.status, run.usage.proposed, run.reason[:9]) == ("finished", 20, "No signal")
    assert cliff.resume(db, budget=45).usage.proposed == 45
    assert_sound(db)


@pytest.mark.parametrize(("budget", "breakthrough", "proposed"), [(100, 100, 100), (165, 110, 165), (165, 999, 110)])
def test_it_waits_for_a_late_breakthrough_and_a_stall_after_one_is_no_reason_to_stop(
    db, budget, breakthrough, proposed
):
    values = count(2)
    cliff = world(lambda trial: float(exact(trial) > breakthrough), writing(lambda request: next(values)))
    run = cliff.run(db, search="auto", budget=budget, **{"auto.methods": ["greedy"]})
    assert (run.usage.proposed, run.best_score) == (proposed, float(breakthrough <= proposed))


def test_every_method_can_work_inside_it_and_be_shown(db):
    methods = ["evox", "adaevolve", "mcts", "evolution", "map-elites", "greedy", "best-of-n"]
    stuck = terrains.Terrain(lambda x, optimum, instance: 0.0, 2).world(0, 0)
    for method in methods:
        run = stuck.run(db, search="auto", budget=25 if method in methods[:2] else 3, **{"auto.methods": [method]})
        with Log(db) as log, (console := Console(width=80)).capture() as shown:
            console.print(panels(replay(log, run.name), 80))
        assert f"Inside {method}" in shown.get()
    assert {"auto/evox", "auto/adaevolve"} <= set(column(db, "SELECT policy FROM policy_changes"))
    assert_sound(db)

"""What `auto` does beyond the contract: its moves, and when it stops."""

import re
from itertools import count
from random import Random

import pytest
from rich.console import Console

from evolog.engine.loop.replay import replay
from evolog.engine.settings import Settings
from evolog.eventlog.reader import Log
from evolog.tui.policy import panels
from support.landscapes import PROSE, answer, parent_of, unless_negative, value_of, wanderer, wants_program, world
from support.runs import assert_sound, column


def exact(trial):
    return value_of(trial.code)


def moves(db):
    return column(db, "SELECT change FROM policy_changes WHERE policy = 'auto' ORDER BY seq")


def writing(next_value):
    """A model whose programs are `next_value(request)`, and which has no advice."""
    return lambda model, request: answer(next_value(request)) if wants_program(request) else PROSE


def test_it_is_the_default():
    assert Settings().search == "auto"


def test_while_it_gains_it_builds_on_the_latest_best_and_never_restarts(db):
    run = world(exact, writing(lambda request: parent_of(request) + 1)).run(db, search="auto", budget=12)
    assert ([each.parent for each in run.candidates[1:]], moves(db)) == (list(range(12)), [])


def trapped(drafts, climb):
    """The initial program scores 100 and climbs to 130, where it is stuck. A draft's children gain `climb`."""
    rng = Random(0)

    def respond(model, request):
        if (parent := parent_of(request)) is None:
            value = next(drafts)
            return answer(value + 1000, f"Approach {value}.")
        return answer(parent + climb if parent > 500 else 130 if parent == 100 else parent - rng.random())

    return world(lambda trial: exact(trial) % 1000, respond, initial="x = 100.0\n")


def operators(run):
    return "".join(each.operator[0] for each in run.candidates[1:])


def test_after_two_misses_it_drafts_with_a_list_of_the_approaches_tried_and_takes_up_one_that_leads(db):
    run = trapped(iter([129, 110, 140, 120, 100, 135, 125, 115]), climb=4).run(db, search="auto", budget=13)
    assert (operators(run), [each.score for each in run.candidates[12:]]) == ("iiiddddddddii", [144, 148])
    prompt = column(db, "SELECT prompt FROM model_calls WHERE candidate = 6")[0]
    assert ("Approach 110. -> score 110" in prompt, "Approach 129." in prompt) == (True, True)
    assert ("x = 130" in prompt, moves(db)) == (False, ["restart"])
    assert_sound(db)


def test_one_poor_draft_puts_off_the_others_until_a_stall_and_then_the_best_is_improved_until_it_overtakes(db):
    run = trapped(iter([90, 120, 80, 110]), climb=4).run(db, search="auto", budget=19)
    assert (operators(run), moves(db)) == ("iiidiiiiiiiidddiiii", ["restart", "restart"])
    assert [each.score for each in run.candidates[16:]] == [124, 128, 132, 136]
    assert_sound(db)


def test_a_new_line_that_stalls_is_given_up(db):
    run = trapped(iter([90, 120, 80, 110]), climb=-0.25).run(db, search="auto", budget=21)
    assert ([each.parent for each in run.candidates[16:]], moves(db)[-1]) == ([13, 13, 13, 13, 1, 1], "return")


@pytest.mark.parametrize("draft", [0.0, None], ids=["poor", "failing"])
def test_on_a_slope_few_candidates_go_to_drafts_that_cannot_catch_up(db, draft):
    rng = Random(1)

    def next_value(request):
        parent = parent_of(request)
        return -rng.random() if parent is None else parent + rng.random() * (1 if rng.random() < 0.2 else -1)

    slope = world(lambda trial: draft if exact(trial) < 0 else exact(trial), writing(next_value), initial="x = 9.0\n")
    run = slope.run(db, search="auto", budget=60)
    assert 1 <= sum(each.operator == "draft" for each in run.candidates) <= 6
    assert sum(each.operator == "improve" for each in run.candidates) >= 52


@pytest.mark.parametrize(("step", "ambitious"), [(1, 25), (-1, 6)])
def test_it_asks_for_large_changes_while_they_gain(db, step, ambitious):
    rng = Random(0)
    slope = world(exact, writing(lambda request: parent_of(request) + step * rng.uniform(1, 2)))
    slope.run(db, search="auto", budget=30, **{"auto.restart_after": 0})
    assert column(db, "SELECT count(*) FROM model_calls WHERE prompt LIKE '%be ambitious%'") == [ambitious]


def test_restarts_can_be_turned_off(db):
    run = trapped(iter([]), 0).run(db, search="auto", budget=12, **{"auto.restart_after": 0})
    assert ({each.parent for each in run.candidates[2:]}, moves(db)) == ({1}, [])


@pytest.mark.parametrize(("fixes", "debugs"), [(True, range(6, 11)), (False, range(1, 6))])
def test_it_debugs_only_while_that_works_more_often_than_a_new_try(db, fixes, debugs):
    values = count(2)

    def respond(model, request):
        value = next(values)
        works = fixes if "The current program fails" in request.user else value % 4 == 0
        return answer(value if works else -value)

    run = world(unless_negative, respond).run(db, search="auto", budget=20, **{"auto.restart_after": 0})
    assert sum(each.operator == "debug" for each in run.candidates) in debugs


def test_gains_below_the_least_that_counts_do_not_put_off_a_restart(db):
    creeping = world(exact, writing(lambda request: (parent_of(request) or Random(request.user).random()) + 1e-4))
    for name, least in (("any", None), ("real", 0.01)):
        creeping.run(db, name, search="auto", budget=6, min_gain=least)
    assert column(db, "SELECT run FROM policy_changes WHERE change = 'restart'") == ["real"]


def test_it_drifts_across_a_plateau_that_greedy_cannot_leave(db):
    rng = Random(0)
    plateau = world(
        lambda trial: float(exact(trial) > 8), writing(lambda r: (parent_of(r) or 0) + 1 + rng.random() / 9)
    )
    assert [plateau.run(db, search=search, budget=40).best_score for search in ("greedy", "auto")] == [0, 1]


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
    run = cliff.run(db, search="auto", budget=budget)
    assert (run.usage.proposed, run.best_score) == (proposed, float(breakthrough <= proposed))


def test_its_lines_are_shown(db):
    run = trapped(iter([90, 120, 80, 110]), climb=1).run(db, search="auto", budget=16)
    with Log(db) as log, (console := Console(width=80)).capture() as shown:
        console.print(panels(replay(log, run.name), 80))
    assert re.search(r"▸ +challenger +#13 .* 121.*Approach 120", shown.get(), re.S)

"""What every search method promises. A method joins by being registered."""

import asyncio
import multiprocessing
import os
import signal
from itertools import count, pairwise
from random import Random

import msgspec
import pytest

import evolog
from evolog.engine.loop import snapshots
from evolog.engine.loop.replay import advance, first_step
from evolog.engine.policies.allocation.allocator import Full
from evolog.engine.policies.registry import built_in
from evolog.engine.runs import launch
from evolog.engine.state.view import ReadOnlyError
from evolog.eventlog.events import Allocated
from evolog.eventlog.reader import END, Log
from support.landscapes import METHODS, PROSE, call_here, rough, value_of, wanderer, world
from support.runs import assert_sound, column, make_task, rows
from support.simulation import Simulation

pytestmark = pytest.mark.parametrize("search", METHODS)
NEXT_METHOD = dict(pairwise([*METHODS, METHODS[0]]))


def story(db, run):
    """Everything that the search decided."""
    queries = (
        "SELECT candidate, parent, operator, tags, status, score, code FROM candidates WHERE run = ? ORDER BY 1",
        "SELECT purpose, candidate, prompt FROM model_calls WHERE run = ? ORDER BY seq",
        "SELECT policy, change, reason, detail FROM policy_changes WHERE run = ? ORDER BY seq",
    )
    return [rows(db, query, run) for query in queries]


def assert_complete(run, budget):
    assert (run.status, run.usage.proposed, run.statuses["pending"]) == ("finished", budget, 0)


def test_the_same_seed_gives_the_same_run(db, search):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        world().run(db, name, search=search, budget=15, seed=seed, models=["scripted", "mutate"])
    assert story(db, "a") == story(db, "b") != story(db, "c")


MEDDLING = {
    "choose": lambda run: run.ranking.clear(),
    "chosen": lambda run: run.candidates[-1].tags.update(island=1),
    "settled": lambda run: setattr(run.usage, "proposed", 0),
}


@pytest.mark.parametrize("hook", MEDDLING)
def test_a_method_that_tries_to_change_the_run_fails(db, search, hook, monkeypatch):
    monkeypatch.setattr(built_in(search), hook, lambda self, run, *rest: MEDDLING[hook](run))
    with pytest.raises(ReadOnlyError):
        world().run(db, search=search, budget=2)
    assert column(db, "SELECT status FROM runs") == ["failed"]


def fatal(function, at):
    calls = count(1)
    return lambda *given: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == at else function(*given)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_run_killed_twice_equals_an_unbroken_one(db, search):
    settings = {"search": search, "budget": 28, "analyze": True}
    lives = (
        lambda: world(respond=fatal(wanderer(), 14)).run(db, "broken", **settings),
        lambda: world(score=fatal(rough, 9)).resume(db, "broken"),
    )
    for life in lives:
        process = multiprocessing.get_context("fork").Process(target=life)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    assert_complete(world().resume(db, "broken"), 28)
    world().run(db, "whole", **settings)
    assert story(db, "broken") == story(db, "whole")


def test_eight_in_flight_replay_exactly_and_snapshots_lose_nothing(db, search, monkeypatch):
    running, peaks = set(), []

    async def score(trial):
        running.add(trial.code)
        peaks.append(len(running))
        await asyncio.sleep(Random(trial.code).random() / 200)
        running.remove(trial.code)
        return rough(trial)

    run = world(score, wanderer(Random(0)), jitter=6).run(db, search=search, budget=70, workers=8)
    assert_complete(run, 70)
    assert_sound(db)
    assert max(peaks) > 1
    with Log(db) as log:
        folded, busiest = first_step(log, run.name, END, {}), 0
        records = list(log.records(run.name, folded.run.seq))
        for record in records[: len(records) * 2 // 3]:
            folded.apply(record)
            busiest = max(busiest, len(folded.run.work))
        assert busiest >= 8
        monkeypatch.setattr(snapshots, "FEWEST_EVENTS", 1)
        saved = snapshots.Snapshots(log, run.name, 0)
        saved.take(folded)
        restored = saved.restore()
        assert restored.policies == folded.policies
        for fold in (folded, restored):
            advance(fold, records[len(records) * 2 // 3 :])
        assert msgspec.msgpack.encode(restored.policies) == msgspec.msgpack.encode(folded.policies)


def test_a_fork_with_work_in_flight_goes_on_with_another_method(db, search):
    busy = world(respond=wanderer(Random(0)), jitter=4)
    busy.run(db, "first", search=search, budget=20, workers=4)
    (at,) = column(db, "SELECT seq FROM candidates WHERE candidate = 18")
    run = busy.fork(db, "first", at, search=NEXT_METHOD[search], budget=40)
    assert_complete(run, 40)
    assert {each.method for each in run.candidates[19:]} == {NEXT_METHOD[search]}
    assert any(0 < parent <= 18 for each in run.candidates[19:] for parent in each.parents)
    assert_sound(db)


def test_minimising_negative_scores_is_maximising_their_opposites(db, search):
    def height(trial):
        return 100 + sum(map(ord, trial.code)) % 97

    up = Simulation(height, call=call_here).run(db, search=search, budget=30)
    down = Simulation(lambda trial: -height(trial), call=call_here, task={"direction": "minimize"})
    down = down.run(db, search=search, budget=30)
    assert [(each.parents, each.code) for each in up.candidates] == [(c.parents, c.code) for c in down.candidates]
    assert down.best.score == -up.best.score == min(each.score or 0 for each in down.candidates)


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_it_climbs_with_mutate_alone_among_negative_scores(db, search, direction):
    sign = 1 if direction == "maximize" else -1

    def score(trial):
        try:
            x, y = (float(eval(line[4:])) for line in trial.code.splitlines())
        except (ArithmeticError, NameError, TypeError):
            return None
        return -1000 - sign * (abs(x - 3) + abs(y - 5))

    hill = Simulation(score, call=call_here, initial="x = 1.5\ny = 2.5\n", task={"direction": direction})
    run = hill.run(db, search=search, budget=60)
    assert_complete(run, 60)
    parents = [run.candidates[each.parent].score for each in run.candidates[-20:]]
    assert sum(run.beats(each, run.initial.score) for each in parents) >= 14
    assert run.usage.calls == 0
    assert {each.operator for each in run.candidates[1:]} <= {"improve", "crossover"}


SCORES = {
    "ties": lambda trial: 0.0,
    "the ends of the number line": lambda trial: Random(trial.code).choice((-9e299, 9e299, 5e-324, 0.0)),
    "only the initial program works": lambda trial: 1.0 if trial.code == "x = 1.0\n" else None,
    "nothing works": lambda trial: None,
}


@pytest.mark.parametrize("case", SCORES)
def test_odd_scores_stop_nothing(db, search, case):
    odd = world(SCORES[case], wanderer(Random(0)), jitter=3)
    run = odd.run(db, search=search, budget=24, workers=3, recheck_tolerance=0)
    assert_complete(run, 24)
    if case == "the ends of the number line":
        assert run.best_score == 9e299
    else:
        assert (run.best and run.best.id) == (None if case == "nothing works" else 0)
    assert_complete(odd.resume(db, models=["mutate"], budget=32), 32)


def test_a_model_that_only_talks_uses_up_the_budget_and_no_more(db, search):
    run = world(respond=lambda model, request: PROSE).run(db, search=search, budget=20)
    assert_complete(run, 20)
    assert run.statuses["unparsable"] == 20
    assert run.usage.calls <= 60


def test_it_drafts_when_there_is_no_initial_program(db, search):
    run = world(respond=wanderer(Random(0)), initial=None, jitter=3).run(db, search=search, budget=30, workers=3)
    assert_complete(run, 30)
    assert run.candidates[0].operator == "draft"
    assert any(each.parents and each.score is not None for each in run.candidates)


def test_a_discarded_candidate_is_neither_a_parent_nor_a_bug(db, search, monkeypatch):
    def stingy(self, run, work, rng):
        return Allocated(work.candidate, "discard" if work.candidate % 3 else "full", "by its number")

    monkeypatch.setattr(Full, "allocate", stingy)
    smooth = world(lambda trial: value_of(trial.code), wanderer(Random(0)), jitter=3)
    run = smooth.run(db, search=search, allocator="full", budget=30, workers=3)
    assert_complete(run, 30)
    assert run.statuses["discarded"] >= 15
    assert all(run.candidates[parent].score is not None for each in run.candidates for parent in each.parents)


def test_a_winner_that_falls_on_its_recheck_is_not_built_on_again(db, search):
    seen, rechecks = set(), count()

    def fails_the_first_recheck(trial):
        if trial.code in seen - {"x = 1.0\n"} and next(rechecks) == 0:
            return None
        seen.add(trial.code)
        return value_of(trial.code)

    smooth = world(fails_the_first_recheck)
    first = smooth.run(db, search=search, budget=12)
    (loser,) = [each.id for each in first.candidates if each.buggy]
    run = smooth.resume(db, budget=26)
    assert_complete(run, 26)
    assert not any(loser in each.parents for each in run.candidates[13:] if each.operator != "debug")


def test_what_is_off_with_mutate_alone_is_said(db, search):
    async def notes():
        alone = Simulation(rough, call=call_here)
        async with launch.start(alone.loaded, {"search": search}, db=db, outside=alone.outside) as engine:
            return " ".join(engine.notes)

    world(lambda trial: 1.0).run(db, search=search, budget=14)
    needs_a_model = set(column(db, "SELECT purpose FROM model_calls")) - {"improve", "crossover"}
    assert not needs_a_model or "off" in asyncio.run(notes())


def test_a_real_run_with_mutate_improves_the_program(db, search, tmp_path):
    summary = evolog.run(make_task(tmp_path / "task"), db=db, search=search, budget=10, workers=2, seed=1)
    assert (summary.status, summary.best_score > 1) == ("finished", True)
    assert_sound(db)
    with Log(db) as log:
        assert log.rows("SELECT search FROM runs") == [(search,)]

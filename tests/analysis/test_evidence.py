"""The parts of the evidence, on examples small enough to work out by hand."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.analysis.basins import find_basins, runs_needed
from evolog.analysis.forecast import forecast
from evolog.analysis.landscape import Band, landscapes
from evolog.analysis.reading import Progress
from evolog.analysis.similarity import variety
from evolog.analysis.traces import Step, Trace, independent
from evolog.engine.experiments.diagnosis.advice import advise
from evolog.engine.experiments.diagnosis.case import Case
from evolog.engine.experiments.traces import read_trace, read_traces
from evolog.engine.models.model import ModelError
from evolog.eventlog.events import Task
from evolog.eventlog.reader import Log
from support.regimes import plant
from support.runs import column
from support.simulation import Simulation


def test_basins_split_at_the_gap_and_say_how_many_runs_they_need():
    basins = find_basins([72, 44, 43, 59, 45, 90], gap=15)
    assert [(each.centre, each.runs, each.needs) for each in basins] == [(45, 5, 0), (90, 1, 2)]
    assert runs_needed(basins) == 9  # Two more in a basin that one run in six reaches would take 12, past the cap.
    assert runs_needed(find_basins([1, 1, 1, 9, 9], 2)) == 3
    assert runs_needed(find_basins([1, 1], 2)) == 3
    assert runs_needed(find_basins([1, 1, 1, 9, 9, 9], 2)) == 0


LOOP = """def solve(items):
    total = 0
    for item in items:
        total += item * item - 3
    if total > len(items):
        return sorted(items)[:total]
    return [total, max(items), sum(items) // 2]
"""
RENAMED = [f'"""No. {i}"""\n# Try {i}\n' + LOOP.replace("total", f"sum{i}") for i in range(6)]
SHORT = ["def solve(items):\n    return min(items)\n", "def solve(items):\n    return items[::-1] * 2\n"]


@pytest.mark.parametrize(
    ("programs", "language", "kind"),
    [
        (RENAMED, "python", "copies"),
        ([f"int f() {{ /* {i} */ return 1; }} // {i}" for i in range(6)], "c", "copies"),
        ([LOOP.replace("3", str(i)) for i in range(6)], "python", "near-copies"),
        ([LOOP, *SHORT], "python", "different"),
        ([f"x = '# {i}' * (7 // {i})" for i in range(6)], "python", "different"),
        ([LOOP], "python", "unknown"),
    ],
)
def test_programs_differ_only_by_more_than_comments_and_names(programs, language, kind):
    assert variety(programs, language).kind == kind


@settings(derandomize=True, max_examples=int(os.environ.get("EXAMPLES", 40)), deadline=None)
@given(
    st.lists(st.sampled_from(['"""', "/*", "*/", *"\"'\\#=\n x1"]) | st.text(max_size=2)).map("".join), st.booleans()
)
def test_any_text_is_a_copy_of_itself(program, python):
    assert variety([program] * 3, "python" if python else "c").kind == "copies"


def progress_of(merits, maximum=None, status="crashed", spread=None):
    progress = Progress(maximum)
    for index, merit in enumerate(merits):
        progress.add(status if merit is None else "scored", merit, spread, initial=not index)
    return progress


def read(merits, **more):
    return progress_of(merits, **more).read()


@pytest.mark.parametrize(
    ("reading", "merits", "more"),
    [
        ("early", [0] * 12, {}),
        ("flat", [0] * 13, {}),
        ("flat", [5, *[0] * 20], {}),
        ("barren", [1, *[None] * 12], {}),
        ("barren", [1, *[None] * 12], {"status": "duplicate"}),
        ("stalled", [1, *[None] * 30], {"status": "discarded"}),
        ("rising", range(30), {}),
        ("stalled", range(30), {"spread": 6}),
        ("stalled", [*range(10), *range(9, -11, -1)], {}),
        ("stalled", [*range(63), *[i / 2 for i in range(27)]], {}),
        ("flat", [2.5 + i * 1e-14 for i in range(30)], {}),
        ("saturated", [0, 100], {"maximum": 100}),
        ("saturated", [0, 99.2, *range(20)], {"maximum": 100}),
        ("stalled", [-1e9, 40, *range(20)], {"maximum": 100}),
        ("stalled", [1000, 1000.5, *(1000 + i / 99 for i in range(20))], {"maximum": 1001}),
    ],
)
def test_the_reading_of_one_run(reading, merits, more):
    assert read(merits, **more) == reading


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.none() | st.integers(0, 9), max_size=40), st.sampled_from([2**-30, 2**30]), st.integers(-99, 99))
def test_a_reading_does_not_depend_on_the_scale(merits, scale, shift):
    assert read([None if each is None else (each + shift) * scale for each in merits]) == read(merits)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.none() | st.integers(0, 9), min_size=13, max_size=60), st.sampled_from([2**-30, 2**30]))
def test_a_forecast_is_a_chance_that_grows_with_its_horizon_at_any_scale(merits, scale):
    plain, scaled = progress_of([1, *merits]), progress_of([each and each * scale for each in [1, *merits]])
    assert 0 < forecast(plain, 1).chance <= forecast(plain, 50).chance == forecast(scaled, 50).chance <= 1


def test_a_forecast_follows_the_runs_pace():
    climbing, stuck = progress_of(range(100)), progress_of([0, 100, *(n % 50 for n in range(98))])
    copying = progress_of([0, *[100] * 99])
    assert forecast(copying).chance < 0.1 < forecast(stuck).chance < 0.5 < forecast(climbing).chance
    assert (forecast(climbing).candidates, forecast(climbing).recent_gain) == (20, 1)
    assert forecast(progress_of(range(100), maximum=99)).chance == 0 and forecast(progress_of(range(5))) is None


def test_a_long_climb_takes_bounded_memory():
    progress = Progress()
    for merit in range(5000):
        progress.add("scored", merit)
    assert len(progress.records) <= 256 and progress.read() == "rising" and progress.gain == 4999


def test_a_landscape_has_bands_and_a_barrier_in_the_tasks_direction():
    children = [(0, 9), (0, 12), (0, 5), (0, None), *[(3, 6)] * 30]
    steps = [Step(0, None, None, "initial", "scored", 10)]
    steps += (Step(i, parent, "m", "improve", "scored", score) for i, (parent, score) in enumerate(children, 1))
    task = Task(name="t", format="native", fingerprint="", direction="minimize")
    (landscape,) = landscapes([Trace(run="r", task=task, settings={}, status="finished", steps=steps)])
    assert (landscape.children, landscape.improved, landscape.ceiling) == (34, 2, 5)
    assert landscape.bands == [Band(10, 5, 34, 2, 6)]
    assert (landscape.barrier.score, landscape.barrier.tries) == (5, 30)
    assert (1 - landscape.barrier.chance_below) ** 30 == pytest.approx(0.05)


def test_a_trace_agrees_with_the_engine_and_shared_history_counts_once(db):
    world = plant("level", 2)
    state = world.run(db, "first", models=["ant"], budget=10, workers=3)
    start = column(db, "SELECT min(seq) FROM events WHERE type = 'best_changed'")[0]
    world.fork(db, "first", name="longer", budget=14)
    world.fork(db, "first", name="switched", budget=16, search="greedy")
    world.fork(db, "first", start, name="afresh", budget=3, seed=5)
    with Log(db) as log:
        trace, traces = read_trace(log, "first"), read_traces(log)
    assert (trace.best(), trace.proposed, trace.cost) == (state.best_score, 10, pytest.approx(state.usage.cost))
    assert {step.candidate: (step.parent, step.score, step.cost) for step in trace.steps} == {
        each.id: (each.parent, each.score, each.settled_at[2]) for each in state.candidates
    }
    assert [(each.inherited, each.switched) for each in traces] == [(0, 0), (10, 0), (10, 10), (0, 0)]
    assert [each.run for each in independent(traces)] == ["longer", "afresh"]
    assert sum(each.candidates for each in landscapes(traces)) == 10 + 4 + 6 + 3


def test_runs_of_mutate_with_one_seed_are_one_run(db):
    world = Simulation(lambda trial: len(trial.code))
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        world.run(db, name, budget=3, seed=seed)
    with Log(db) as log:
        assert [each.run for each in independent(read_traces(log))] == ["a", "c"]


def test_a_run_that_failed_is_not_told_to_raise_its_budget(db):
    def refuse(model, request):
        raise ModelError("config", "401: no such key")

    Simulation(lambda trial: 1.0, refuse).run(db, "a", budget=50)
    with Log(db) as log:
        advice = advise(Case.read(log, "a"))
    assert "The run failed" in advice.text and "--budget" not in advice.command


def test_a_run_with_other_options_is_no_repeat(db):
    world = plant("level", 2)
    for seed, (name, more) in enumerate((("a", {}), ("b", {"workers": 2}), ("c", {"memory_size": 1}))):
        world.run(db, name, models=["ant"], budget=4, seed=seed, **more)
    with Log(db) as log:
        assert list(Case.read(log, "a").evidence.repeats) == ["a", "b"]

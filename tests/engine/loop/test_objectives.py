"""Several objectives: requirements, ties, the front and the search that breeds from it."""

from random import Random

import pytest

import evolog
from evolog.analysis.pareto import admit
from evolog.engine.tasks.contract import Outcome
from support.fronts import coverage, trade_off
from support.runs import assert_sound, column, rows
from support.simulation import Simulation


def listed(*results):
    """Programs whose (score, size, time) are given, the initial one first."""
    replies = (f"```python\nx = {n}\n```" for n in range(1, len(results)))

    def score(trial):
        value, size, time = results[int(trial.code[4:])]
        return Outcome("scored", value, {"size": size, "time": time})

    return Simulation(score, lambda model, request: next(replies), initial="x = 0\n")


def test_the_score_names_the_winner_and_objectives_break_its_ties_in_order(db):
    world = listed((1, 9, 9), (2, 9, 9), (2, 5, 9), (2, 6, 1), (2, 5, 8), (1.5, 1, 9), (1, 2, 9), (2, 5, 8))
    run = world.run(db, budget=7, objectives=["size:min", " time : MIN"])
    assert (run.improvements, run.checks[4].held) == ([0, 1, 2, 4], True)
    with evolog.History(db) as history:
        assert [each.candidate for each in history.front()] == [4, 3, 5]
    assert "keep size low and time low" in column(db, "SELECT prompt FROM model_calls")[0]
    assert_sound(db)


def test_a_winner_by_an_objective_alone_holds_against_the_initial_program(db):
    assert listed((1, 9, 9), (1, 3, 9)).run(db, budget=1, objectives=["size:min"]).best.id == 1


def test_a_candidate_that_misses_a_requirement_is_invalid_and_is_told_why(db):
    world = listed((1, 4, 9), (9, 6, 9), (2, 5, 9))
    assert world.run(db, budget=2, require=["size <= 5"]).best.id == 2
    assert rows(db, "SELECT status, feedback FROM candidates WHERE candidate = 1") == [
        ("invalid", "size <= 5 is required, and it is 6.")
    ]
    with pytest.raises(evolog.InputError, match="--rescore"):
        world.resume(db, require=["size<=3"])
    assert_sound(db)


@pytest.mark.parametrize("given", [{"objectives": ["sise:min"]}, {"require": ["sise<5"]}])
def test_a_mistyped_metric_stops_the_run_before_any_call(db, given):
    run = listed((1, 4, 9), (2, 2, 2)).run(db, budget=1, **given)
    assert (run.status, run.usage.calls, "score, size, time" in run.reason) == ("failed", 0, True)


@pytest.mark.parametrize("given", [{"objectives": ["size"]}, {"require": ["size=5"]}, {"require": ["size<1e999"]}])
def test_a_malformed_one_is_refused(db, given):
    with pytest.raises(evolog.InputError, match="is written"):
        listed((1, 4, 9)).run(db, **given)


def test_the_front_is_what_no_other_point_dominates():
    rng = Random(0)
    for _ in range(50):
        points, front = [tuple(rng.choices(range(5), k=3)) for _ in range(25)], {}
        for number, point in enumerate(points):
            admit(front, number, point)
        free = {a for a in points if not any(a != b and all(x >= y for x, y in zip(b, a, strict=True)) for b in points)}
        assert front == {points.index(each): each for each in free}


def test_pareto_covers_more_of_a_known_front_than_greedy(tmp_path):
    covered = {}
    for search in ("pareto", "greedy"):
        run = trade_off(0).run(tmp_path / f"{search}.db", budget=100, search=search, objectives=["thrift:max"])
        covered[search] = coverage(run)
    assert covered["pareto"] > covered["greedy"] + 0.1
    assert_sound(tmp_path / "pareto.db")


def test_pareto_breeds_from_a_specialist_that_the_mean_would_pass_over(db):
    cases = [(5, 5, 5), (0, 0, 9), (4, 4, 4), *[(0, 0, 0)] * 20]
    world = listed(*cases)
    world.score = lambda trial: Outcome("scored", sum(found := cases[int(trial.code[4:])]) / 3, cases=found)
    world.task = {"cases": 3}
    world.run(db, budget=22, search="pareto", allocator="full")
    assert set(column(db, "SELECT parent FROM candidates WHERE candidate > 2")) == {0, 1}

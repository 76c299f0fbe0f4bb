"""A known good answer and several near misses for each bundled task."""

import json
import math
import runpy
from types import SimpleNamespace

import pytest

from evolog.engine.tasks.loading import bundled_tasks
from evolog.engine.tasks.workspace import BUNDLED
from support.tasks import initial, load, scoring


def checker(name):
    return SimpleNamespace(**runpy.run_path(BUNDLED / name / "checker.py"))


def test_the_list():
    names = "binpack circle26 knapsack palindrome palindrome-partial polyomino tabular"
    assert bundled_tasks() == names.split()


async def test_circle26():
    grid = [[0.1 + 0.2 * i, 0.1 + 0.2 * j, 0.1] for i in range(5) for j in range(5)]
    gap = 0.1 * (math.sqrt(2) - 1)
    async with scoring(load("circle26")) as score:
        first = await score()
        assert first.score == pytest.approx(2.17) and len(json.loads(first.picture)["circles"]) == 26
        assert (await score(f"def pack(): return {[*grid, (0.2, 0.2, gap)]}")).score == pytest.approx(2.5 + gap)
        for last, said in [
            ([(0.2, 0.2, gap + 2e-9)], "overlap"),
            ([(0.01, 0.01, 0.01 + 2e-9)], "sticks out"),
            ([(0.2, 0.2, -0.01)], "negative"),
            ([(0.2, 0.2)], "not (x, y, r)"),
            ([], "26 circles"),
        ]:
            outcome = await score(f"def pack(): return {grid + last}")
            assert (outcome.status, outcome.fault) == ("invalid", "") and said in outcome.feedback


def pack_plainly(sizes, priority):
    spaces = [100]
    for item in sizes:
        fits = [i for i, space in enumerate(spaces) if space >= item]
        spaces[max(fits, key=lambda i: priority(item, spaces[i]))] -= item
        spaces += [100] * (spaces[-1] < 100)
    return sum(sizes) / (len(spaces) - 1)


async def test_binpack():
    streams = [checker("binpack").stream(case, 250)[1] for case in range(6)]
    async with scoring(load("binpack", cases=6)) as score:
        scores = []
        for rule in ("item - space", "space", "0", "(item * space) % 7", "-1e999 if space == 100 else 1e999"):
            outcome = await score(f"def priority(item, space): return {rule}")
            priority = eval(f"lambda item, space: {rule}")
            assert outcome.cases == pytest.approx([pack_plainly(sizes, priority) for sizes in streams]), rule
            scores.append(outcome.score)
        assert scores[0] > (await score()).score > scores[1]
        assert (await score("def priority(item, space): return float('nan')")).status == "invalid"
        assert (await score("def priority(item, space): pass")).status == "crashed"


async def test_polyomino():
    check, ell = checker("polyomino").check, [[0, 0], [0, 1], [0, 2], [1, 0]]
    assert check([[0, 0, 0, 0], [1, 3, 2, 0]], [ell, ell])["score"] == 100
    assert check([[1, 0, 0, 1], [0, 3, 2, 1]], [ell, ell])["score"] == 100
    assert check([[0, 0, 1, 0], [-3, 1, 3, 0]], [ell, ell])["score"] == 100
    assert check([[0, 0, 0, 0], [1, 4, 2, 0]], [ell, ell])["score"] == 80
    for second in ([[1, 2, 2, 0]], [[1, 3, 4, 0]], [[1.5, 3, 2, 0]], [[1, 3, 2]], []):
        with pytest.raises(AssertionError):
            check([[0, 0, 0, 0], *second], [ell, ell])
    loaded = load("polyomino")
    async with scoring(loaded) as score:
        assert loaded.task.cases == 70 and 30 < (await score(cases=(0, 69))).score < 50
        assert "overlap" in (await score("def solve(pieces): return [(0, 0, 0, 0)] * len(pieces)", cases=(0,))).feedback


@pytest.mark.parametrize("max_count", [30, 10_000])
def test_knapsack_optimum_agrees_with_an_integer_program(max_count):
    from scipy.optimize import Bounds, LinearConstraint, milp

    knapsack = checker("knapsack")
    for case in range(3):
        problem, reference = knapsack.instance(case, max_count), knapsack.reference(case, max_count)
        column = {key: [item[key] for item in problem["items"]] for key in problem["items"][0]}
        limits = LinearConstraint([column["mass"], column["volume"]], ub=[problem["mass"], problem["volume"]])
        costs, bounds = [-value for value in column["value"]], Bounds(0, column["count"])
        solved = milp(costs, constraints=limits, integrality=1, bounds=bounds, options={"mip_rel_gap": 0})
        best = [round(n) for n in solved.x]
        assert knapsack.check(best, problem, reference)["score"] == 100
        assert knapsack.check([0] * 12, problem, reference)["score"] == 0
        i = best.index(max(best))
        assert knapsack.check([*best[:i], best[i] - 1, *best[i + 1 :]], problem, reference)["score"] < 100
        for wrong in (column["count"], [-1, *best[1:]], [0.5, *best[1:]], best[1:]):
            with pytest.raises(AssertionError):
                knapsack.check(wrong, problem, reference)


async def test_knapsack_starts_at_the_baseline():
    async with scoring(load("knapsack", cases=3)) as score:
        outcome = await score()
        assert outcome.cases == (0, 0, 0) and 0.5 < outcome.metrics["share_of_optimum"] < 1


def test_palindrome_rules():
    check, corridor = checker("palindrome").check, {"grid": ["..."], "start": [0, 0], "exit": [0, 2]}
    for moves, strict, partial in [
        ("RR", 100, 100),
        ("RUUR", 50, 75),
        ("RRRU", 0, 50 * (1 - 0.5 / 3)),
        ("LRRL", 0, 50 * (1 - 0.5 / 3)),
        ("R", 0, 50 * (1 - (1 / 3 + 0.5) / 3)),
        ("", 0, 50 * (1 - (2 / 3 + 1) / 3)),
    ]:
        assert [check(moves, corridor, mode)["score"] for mode in ("off", "on")] == pytest.approx([strict, partial])
    for moves in ("RXR", ["R", "R"], "R" * 1_000_001):
        with pytest.raises(AssertionError):
            check(moves, corridor, "on")


async def test_palindromes_can_be_solved():
    by_chance = """
        import random
        def solve(maze):
            cells = {(r, c) for r, row in enumerate(maze["grid"]) for c, x in enumerate(row) if x == "."}
            while True:
                half = random.choices("UDLR", k=random.randint(1, 200))
                path = [tuple(maze["start"])]
                for move in half + half[::-1]:
                    r, c = path[-1]
                    ahead = r + (move == "D") - (move == "U"), c + (move == "R") - (move == "L")
                    path.append(ahead if ahead in cells else (r, c))
                if set(path) == cells and list(path[-1]) == maze["exit"]:
                    return "".join(half + half[::-1])
    """
    strict, partial = (load(name, cases=3, size=5, seconds=60) for name in ("palindrome", "palindrome-partial"))
    assert strict.task.fingerprint != partial.task.fingerprint and initial(strict) == initial(partial)
    async with scoring(strict) as score, scoring(partial) as score_partly:
        solved = await score(by_chance)
        assert min(solved.cases) > 0
        assert (await score_partly(by_chance)).score == pytest.approx(50 + solved.score / 2)
        assert (await score("def solve(maze): return 'UD'")).score == 0
        assert 0 < (await score_partly("def solve(maze): return 'UD'")).score < 50


async def test_tabular():
    pytest.importorskip("sklearn")
    loaded = load("tabular")
    assert loaded.task.fingerprint == load("tabular").task.fingerprint
    code = initial(loaded)
    constant = code.replace("0.1, 0.9", "0.5, 0.5")
    tuned = code.replace("max_depth=2", "max_depth=3").replace("0.1, 0.9", "0.02, 0.98")
    async with scoring(loaded) as score:
        first, flat = await score(), await score(constant)
        assert flat.score == pytest.approx(math.log(2))
        assert flat.hidden == pytest.approx({"test": math.log(2), "selection": math.log(2)})
        assert (await score(tuned)).score < first.score < 0.3
        assert "not a probability" in (await score(code.replace("0.1, 0.9", "1.1, 1.2"))).feedback
        for source in ("from sklearn.datasets import *\nload_breast_cancer()", f"open('{BUNDLED}/tabular/checker.py')"):
            assert (await score(f"{source}\n{code}")).status == "crashed"

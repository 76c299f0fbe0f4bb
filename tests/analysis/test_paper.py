"""The scenarios of GAMBLe (arXiv 2606.02863), as histories with the paper's final scores, and on the real task."""

import json
import math
from random import Random

import pytest
from click.testing import CliRunner

from evolog.engine.exchange.histories.importing import import_runs
from evolog.engine.experiments.diagnosis.case import Case
from evolog.engine.models.model import Reply, Terms
from evolog.engine.runs import launch
from evolog.eventlog.reader import Log
from evolog.tui.cli import main
from support.runs import column
from support.simulation import finish

METHODS = ("best-of-n", "adaevolve", "evox")
LENGTH = 15


def ending_at(*centres, deviation=0.9, repeats=5):
    """Runs that climb to about those scores in turn, and stay below them."""

    def runs(rng):
        for repeat in range(repeats):
            final = rng.gauss(centres[repeat % len(centres)], deviation)
            yield [0, final / 2, final, *(final * rng.uniform(0.5, 1) for _ in range(LENGTH - 2))]

    return runs


def diagnosed(db, grid, code=None, turn=lambda score: score, max_score=100, direction="maximize"):
    """The diagnosis of the first run of the first configuration."""
    rng, lines = Random(0), []
    for (generator, search), runs in grid.items():
        for repeat, scores in enumerate(runs(rng)):
            heading = {"run": f"{generator} {search} {repeat}", "task": "t", "generator": generator, "search": search}
            heading |= {"direction": direction} | ({} if max_score is None else {"max_score": turn(max_score)})
            for index, score in enumerate(scores):
                entry = {"id": index, "parent": index - 1 if index else None}
                entry["score"] = None if score is None else turn(score)
                lines.append(heading | entry | ({"code": code(rng)} if code else {}))
    history = db.with_name("history.jsonl")
    history.write_text("".join(json.dumps(line) + "\n" for line in lines))
    import_runs(history, db)
    done = CliRunner().invoke(main, ["diagnose", lines[0]["run"], "--db", str(db), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def named(diagnosis):
    return diagnosis["regime"], diagnosis["provisional"]


@pytest.mark.parametrize(
    "scale", [{}, {"turn": lambda score: 7 - score / 1e4, "direction": "minimize", "max_score": None}]
)
def test_a_model_that_stays_near_44_under_every_mechanism_while_another_reaches_82(db, scale):
    grid = {("weak", method): ending_at(44) for method in METHODS} | {("strong", METHODS[0]): ending_at(82)}
    diagnosis = diagnosed(db, grid, **scale)
    assert named(diagnosis) == ("generator-limited", False) and "strong" in diagnosis["next_step"]
    assert [basin["runs"] for basin in diagnosis["basins"]] == [5]


def test_a_median_of_21_that_evox_raises_by_46_and_adaevolve_lowers_by_5(db):
    grid = {
        ("m", method): ending_at(centre, deviation=3)
        for method, centre in zip(METHODS, (21.5, 16.5, 67.5), strict=True)
    }
    diagnosis = diagnosed(db, grid | {("strong", METHODS[0]): ending_at(82)})
    assert named(diagnosis) == ("mechanism-limited", False) and "evox" in diagnosis["next_step"]
    assert diagnosis["also"] == ["generator-limited"]
    evox = next(each for each in diagnosis["evidence"]["contrasts"] if each["label"] == "evox")
    assert (evox["p"], evox["gain"]) == (pytest.approx(1 / math.comb(10, 5)), pytest.approx(46, abs=4))


def test_final_scores_that_cluster_at_44_and_72_are_two_basins(db):
    diagnosis = diagnosed(db, {("m", "evox"): ending_at(44, 72)})
    assert named(diagnosis) == ("stalled", True)
    basins = [(round(basin["centre"], -1), basin["runs"], basin["needs"]) for basin in diagnosis["basins"]]
    assert basins == [(40, 3, 0), (70, 2, 1)]


def test_knapsack_saturates(db):
    def runs(rng):
        return ([*range(0, 5 * after, 5), 99.5, *[60] * (LENGTH - after)] for after in (1, 4, 7, 9, 14))

    diagnosis = diagnosed(db, {("m", "evox"): runs})
    assert named(diagnosis) == ("saturated", False)
    assert diagnosis["evidence"]["reach"]["candidates_to_saturation"] == 7


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (lambda rng: f"x = {rng.random()} * f({rng.random()})", ("assessor-limited", False)),
        (lambda rng: f"x = 1  # {rng.random()}", ("generator-limited", True)),
        (None, ("assessor-limited", True)),
    ],
)
def test_every_run_of_palindrome_path_scores_0(db, code, expected):
    grid = {(model, method): lambda rng: [[0] * LENGTH] for model in "ab" for method in METHODS}
    assert named(diagnosed(db, grid, code)) == expected


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ({("m", "evox"): ending_at(44, repeats=1)}, "stalled"),
        ({("m", "evox"): ending_at(44), ("strong", "adaevolve"): ending_at(82)}, "stalled"),
        ({("m", "evox"): ending_at(44), ("strong", "evox"): ending_at(82)}, "generator-limited"),
        ({("m", "evox"): ending_at(44, repeats=2), ("m", "adaevolve"): ending_at(82, repeats=2)}, "mechanism-limited"),
        ({("m", "evox"): ending_at(44, 50, 56), ("m", "adaevolve"): ending_at(48, 54, 60, repeats=3)}, "stalled"),
        ({("m", "evox"): lambda rng: [range(30)]}, "budget-limited"),
        ({("m", "evox"): lambda rng: [[None] * 30]}, "generator-limited"),
        ({("m", "evox"): lambda rng: [[3]]}, "undetermined"),
    ],
)
def test_too_little_evidence_gives_a_provisional_answer(db, grid, expected):
    assert named(diagnosed(db, grid)) == (expected, True)


NEAR_MISSES = (
    "'R' * len(maze['grid'][0])",
    "''.join('UD'[row % 2] for row in range(maze['exit'][0] + 2)) + 'L'",
    "'DR' * sum(line.count('.') for line in maze['grid'])",
    "max(['LU', 'RRD', 'DDLU'], key=len) * (1 + abs(maze['start'][1] - maze['exit'][1]))",
)


class NearMisses:
    terms = Terms()

    def __init__(self):
        self.count = 0

    async def complete(self, request):
        self.count += 1
        first, second = NEAR_MISSES[self.count % 4], NEAR_MISSES[self.count // 4 % 4]
        body = f"def solve(maze):\n    return 'U' + {first} + {second} + 'D'\n"
        return Reply(f"A walk.\n```python\n# EVOLVE-BLOCK-START\n{body}# EVOLVE-BLOCK-END\n```")

    async def aclose(self):
        pass


def test_near_misses_are_limited_by_the_assessor_of_palindrome_and_not_by_that_of_palindrome_partial(db):
    outside = launch.Outside(connect=lambda name, options: NearMisses())
    given = {"models": ["scripted"], "budget": 13, "workers": 1, "task.cases": 2, "task.size": 5, "task.seconds": 60}
    for task in ("palindrome", "palindrome-partial"):
        finish(launch.start(task, given, db=db, name=task, outside=outside))
    with Log(db) as log:
        strict, partial = (Case.read(log, task) for task in ("palindrome", "palindrome-partial"))
        assert strict.verdict.regime == "assessor-limited" != partial.verdict.regime
        assert strict.evidence.signal.tied_programs.kind == "different"
        assert partial.evidence.signal.scored == 13 and partial.evidence.signal.distinct_scores > 5
    assert column(db, "SELECT run || ' ' || candidates FROM diagnoses WHERE regime = 'assessor-limited'") == [
        "palindrome 12"
    ]

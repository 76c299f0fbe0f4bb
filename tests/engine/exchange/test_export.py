import gzip
import json
import sqlite3
from contextlib import closing
from random import Random

import pytest

from evolog.engine.tasks.contract import Outcome
from evolog.eventlog import events as ev
from evolog.eventlog.writer import Writer
from support.histories import command, command_json, jsonl, line, write_history
from support.landscapes import value_of, world
from support.runs import assert_sound, column, rows
from support.simulation import Simulation

CANDIDATES = "SELECT candidate, parent, second_parent, operator, status, score, code, plan, feedback FROM candidates"


@pytest.fixture
def native(db):
    """Two runs, of which `mine` has scored, crashed, unparsable and duplicate candidates."""

    def score(trial):
        value = float(trial.code.split("=")[1])
        return Outcome("scored", value, {"m": 2.0}, cases=(value, value), hidden={"test": 0.5}) if value else None

    replies = iter(["Up.\n```\nx = 2\n```", "```\nx = 0\n```", "No.", "```\nx = 0\n```", "```\nx = -1\n```"])
    Simulation(lambda trial: 1).run(db, name="other", budget=1)
    task = {"direction": "minimize", "cases": 2, "max_score": -5}
    Simulation(score, lambda *_: next(replies), task=task).run(db, name="mine", budget=5)
    assert set(column(db, "SELECT status FROM candidates")) == {"scored", "crashed", "unparsable", "duplicate"}
    return db


def test_a_history_comes_out_as_it_went_in(tmp_path, db):
    constant = {"task": "t", "generator": "g", "direction": "minimize", "max_score": 0.0}
    lines = [line("x", None, 2.0, cases=[1.0, 3.0], code="é\x1b\r\n", **constant), line(7, "x", None, **constant)]
    command("import", write_history(tmp_path / "h", lines), db=db)
    printed = command("export", "a", db=db).stdout
    assert printed.isascii()
    assert list(map(json.loads, printed.splitlines())) == lines == command_json("export", db=db)
    command("export", "-o", tmp_path / "new folder" / "a.jsonl.GZ", db=db)
    assert gzip.decompress((tmp_path / "new folder" / "a.jsonl.GZ").read_bytes()).decode() == printed


def test_a_native_run_round_trips_as_a_history(native, tmp_path):
    path, elsewhere = tmp_path / "mine.jsonl", tmp_path / "elsewhere.db"
    assert command_json("export", "mine", "-o", path, db=native)["candidates"] == 6
    command("import", path, db=elsewhere)
    assert rows(elsewhere, CANDIDATES) == rows(native, CANDIDATES + " WHERE run = 'mine'")
    assert rows(elsewhere, "SELECT task, direction, best_score FROM runs") == [("simulated", "minimize", -1)]
    assert command("export", db=elsewhere).stdout == path.read_text()
    assert not command_json("import", path, db=native)["runs"][0]["added"]


def test_a_candidate_with_no_verdict_is_not_exported_as_a_failure(native):
    with Writer(native) as log, log.transaction():
        log.append("mine", ev.CandidateChosen(6, "m", "scripted", ev.Choice(operator="improve", reason="")))
    assert [each["id"] for each in command_json("export", "mine", db=native)] == [0, 1, 2, 3, 4, 5]


def test_a_stand_alone_file_is_one_sound_file_with_one_run(native, tmp_path):
    path = tmp_path / "shared" / "mine.db"
    command("export", "mine", "-o", path, db=native)
    path.parent.chmod(0o555)
    assert_sound(path)
    assert command_json("replay", "--check", db=path)["decisions"] > 20
    assert column(path, "PRAGMA journal_mode") == ["delete"]
    assert column(path, "SELECT run FROM runs") == ["mine"]
    assert rows(path, "SELECT prompt, reply FROM model_calls") == rows(native, "SELECT prompt, reply FROM model_calls")
    theirs = "SELECT code FROM candidates WHERE run = 'other' AND candidate = 1"
    assert column(native, theirs)[0] not in column(path, "SELECT text FROM texts")
    assert list(path.parent.iterdir()) == [path]
    path.parent.chmod(0o755)


def test_a_stand_alone_file_imports_once_and_still_replays(native, tmp_path):
    path, elsewhere = tmp_path / "mine.sqlite", tmp_path / "elsewhere.db"
    command("export", "mine", "-o", path, db=native)
    Simulation(lambda trial: 1).run(elsewhere, name="mine", budget=1)
    arrivals = [command_json("import", path, db=log)["runs"][0] for log in (elsewhere, elsewhere, native)]
    assert [(each["run"], each["added"]) for each in arrivals] == [("mine-2", True), ("mine-2", False), ("mine", False)]
    assert rows(elsewhere, CANDIDATES + " WHERE run = 'mine-2'") == rows(path, CANDIDATES)
    assert_sound(elsewhere)


def test_a_changed_file_does_not_get_a_new_hash_chain(native, tmp_path):
    command("export", "mine", "-o", path := tmp_path / "mine.db", db=native)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("DROP TRIGGER events_no_update; UPDATE events SET score = -9 WHERE score = 2")
    assert "does not match its hash" in command("import", path, db=tmp_path / "new.db", expect=2).stderr
    assert not (tmp_path / "new.db").exists()


def test_an_export_replaces_nothing_unasked_and_never_the_log(tmp_path, db):
    command("import", path := write_history(tmp_path / "h", [line(0), line(0, run="b")]), db=db)
    assert "--force" in command("export", "a", "-o", path, db=db, expect=2).stderr
    assert path.read_text() == jsonl([line(0), line(0, run="b")])
    command("export", "a", "-o", path, "--force", db=db)
    assert json.loads(path.read_text()) == line(0)
    assert "log itself" in command("export", "-o", db, "--force", db=db, expect=2).stderr
    assert "needs a path" in command("export", "--format", "sqlite", db=db, expect=2).stderr


def test_a_noisy_run_with_huge_scores_keeps_its_test_score(db, tmp_path):
    measured = iter([(9e20, 90), (1e20, 10), (3e20, 30), (2e20, 500)])

    def score(trial):
        validation, test = next(measured)
        return Outcome("scored", validation, hidden={"test": test})

    Simulation(score, task={"noisy": True}).run(db, budget=0, noise_repeats=2)
    command("export", "-o", path := tmp_path / "h", db=db)
    command("import", path, db=(elsewhere := tmp_path / "elsewhere.db"))
    ours, theirs = (command_json("best", db=each) for each in (db, elsewhere))
    assert ours["hidden"] == theirs["hidden"] == {"test": 157.5}
    assert ours["spread"] == theirs["spread"] > 1e20


def test_a_rescored_run_has_the_results_of_its_new_checker_alone(db):
    def measuring(*values):
        scores = iter(values)
        outcome = lambda trial: Outcome("scored", (x := next(scores)), cases=(x,), hidden={"test": x})  # noqa: E731
        return Simulation(outcome, task={"noisy": True, "cases": 1})

    measuring(1, 1, 1).run(db, name="mine", budget=0, noise_repeats=1)
    with Writer(db) as log, log.transaction():
        log.append("mine", ev.ScoresWithdrawn())
    measuring(8, 5, 5).resume(db)
    (exported,) = command_json("export", db=db)
    assert (exported["score"], exported["cases"], exported["evolog"]["hidden"]) == (6, [5], {"test": 6})
    assert command_json("best", db=db)["hidden"] == {"test": 6}


def test_an_import_counts_no_gain_at_rounding_level(tmp_path, db):
    lines = [line(number, score=score) for number, score in enumerate((0.1, 0.6, 0.1 + 0.2 + 0.3, 0.6000001))]
    command("import", write_history(tmp_path / "h", lines), db=db)
    assert column(db, "SELECT candidate FROM improvements ORDER BY seq") == [0, 1, 3]


def test_a_noisy_run_keeps_its_winner_through_an_export(tmp_path, db):
    rng, lucky = Random(0), 0
    for seed in range(4):
        run = world(lambda trial: value_of(trial.code) / 5 + rng.gauss(0, 1)).run(db, budget=12, seed=seed, workers=3)
        lucky += run.best_id != run.ranking[-1]
        command("export", "-o", path := tmp_path / f"{seed}.jsonl", db=db)
        command("import", path, db=(elsewhere := tmp_path / "elsewhere.db"))
        assert command_json("show", db=elsewhere)["best_candidate"] == run.best_id
        assert command_json("runs", db=elsewhere)[-1]["best_candidate"] == run.best_id
    assert lucky

"""Logs that released versions wrote must open, whole, in every later one. Never make them again: add another."""

import gzip
import os
import signal
import sqlite3
import subprocess
import sys
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import pytest

import evolog
from evolog.eventlog import migrations  # noqa: F401 - Loaded once, before the forks.
from evolog.eventlog.reader import Log
from evolog.eventlog.schema import FORMAT
from evolog.eventlog.verify import verify
from evolog.eventlog.writer import Writer
from support import genes, landscapes
from support.histories import command, command_json
from support.runs import assert_sound, column, rows

WINNERS = {"auto": 0, "adaevolve": 3, "evox": 8, "noisy": 0, "fork": 11, "genes": 26}


def unpack(name, db):
    db.write_bytes(gzip.decompress(Path(__file__).with_name(f"{name}.sqlite.gz").read_bytes()))
    return db


@pytest.fixture
def old(db):
    """By 0.1.0: a run with a scripted model, a fork of it, and an imported run."""
    return unpack("format-1", db)


@pytest.fixture
def methods(db):
    """By 0.2.0, with scripted models and scores: the runs of `WINNERS`."""
    return unpack("format-1-methods", db)


def test_format_1_reads_whole_and_stays_as_it_is(old):
    before = old.read_bytes()
    with Log(old) as log:
        found = verify(log)
    assert (found.problems, found.events, found.head) == ([], 331, "06d7051b5726011a34223376da7b7550")
    with evolog.History(old) as history:
        for name, candidates, best in (("first", 13, 2.585), ("second", 17, 3.065), ("brought", 2, 2)):
            summary = history.summary(name)
            assert (summary.candidates, summary.best_score) == (candidates, pytest.approx(best))
            assert history.sql("SELECT best_score FROM runs WHERE run = ?", [name]) == [
                {"best_score": summary.best_score}
            ]
            assert history.best(name).score == summary.best_score
        assert history.sql("SELECT count(*) AS calls, sum(length(prompt)) AS characters FROM model_calls") == [
            {"calls": 29, "characters": 34189}
        ]
    assert old.read_bytes() == before


def test_a_run_of_format_1_goes_on_in_the_sandbox(old):
    assert evolog.resume("first", db=old, model="mutate", budget=15).proposed == 15
    assert column(old, "PRAGMA user_version") == [FORMAT]
    assert_sound(old)


def test_migration_keeps_every_row_of_the_old_views(methods, caplog):
    views = column(methods, "SELECT name FROM sqlite_master WHERE type = 'view'")
    selects = [
        f"SELECT {', '.join(column(methods, 'SELECT name FROM pragma_table_info(?)', name))} FROM {name} ORDER BY seq"
        for name in (*views, "events")
    ]
    before = [rows(methods, select) for select in selects]
    Writer(methods).close()
    assert [rows(methods, select) for select in selects] == before
    assert "older evolog cannot open it" in caplog.text


def test_runs_of_format_1_resume_and_fork(methods):
    for name, winner in WINNERS.items():
        summary = command_json("show", name, db=methods)
        assert summary["best_candidate"] == winner
        world, budget = genes.world() if name == "genes" else landscapes.world(), summary["proposed"] + 3
        assert world.fork(methods, name, summary["seq"] - 12, budget=budget).usage.proposed == budget
        assert world.resume(methods, name, budget=budget).usage.proposed == budget
    assert_sound(methods)


def test_the_check_derives_only_the_decisions_of_this_version(methods):
    before = command_json("replay", "evox", "--check", db=methods)
    assert (before["ok"], before["decisions"], list(before["other_versions"])) == (True, 0, ["0.2.0"])
    assert "evolog 0.2.0 made" in command("replay", "evox", "--check", db=methods).stdout
    landscapes.world().resume(methods, "evox", budget=13)
    after = command_json("replay", "evox", "--check", db=methods)
    assert after["decisions"] > 10 and after["other_versions"] == before["other_versions"]


def test_format_2_reads_whole_and_goes_on(db):
    """By 0.3.0, with scripted models, scores and timings."""
    winners = {"auto": 8, "tuned": 50, "noisy": 2, "timed": 2, "fork": 4}
    with Log(unpack("format-2", db)) as log:
        found = verify(log)
    assert (found.problems, found.events, found.head) == ([], 691, "554dbbe54c88ce7ebf86df08e76dea3d")
    assert {name: command_json("show", name, db=db)["best_candidate"] for name in winners} == winners
    assert column(db, "SELECT sum(length(prompt)) FROM model_calls") == [33784]
    for name in ("auto", "fork"):
        assert landscapes.world().resume(db, name, budget=16, python=sys.executable).usage.proposed == 16
    assert_sound(db)


def migrate_until(db, last):
    """Die as the statement with that number starts, counting from the first that changes the file."""
    connect, writes = sqlite3.connect, count()

    def trace(sql):
        if sql.lstrip().startswith(("BEGIN", "DROP", "COMMIT", "PRAGMA user_version =")) and next(writes) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(trace)
        return connection

    sqlite3.connect = traced
    Writer(db).close()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_kill_at_any_step_of_a_migration_harms_nothing(tmp_path):
    formats = set()
    for last in range(9):
        db = unpack("format-1", tmp_path / f"{last}.db")
        process = get_context("fork").Process(target=migrate_until, args=(db, last))
        process.start()
        process.join()
        formats.update(column(db, "PRAGMA user_version") if process.exitcode == -signal.SIGKILL else ())
        for opener in (Log, Writer):
            with opener(db) as log:
                found = verify(log)
            assert (found.problems, found.head) == ([], "06d7051b5726011a34223376da7b7550")
        assert column(db, "PRAGMA user_version") == [FORMAT]
    assert formats == {1, FORMAT}


def test_a_new_log_does_not_load_sqlite_utils(db):
    script = "import sys, evolog.eventlog.writer as w; w.Writer(sys.argv[1]); sys.exit('sqlite_utils' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, db], check=True)

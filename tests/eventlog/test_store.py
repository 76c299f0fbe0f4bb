import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.eventlog import events as ev
from evolog.eventlog import filesystem
from evolog.eventlog.errors import LogError, WrongLog
from evolog.eventlog.locks import hold_run
from evolog.eventlog.query import QueryCancelled, connect, query, query_errors
from evolog.eventlog.reader import Log
from evolog.eventlog.records import decoder
from evolog.eventlog.verify import verify
from evolog.eventlog.writer import Writer
from support.runs import column


def write(db, *events, run="a"):
    with Writer(db) as log, log.transaction():
        for event in events:
            log.append(run, event(log.texts) if callable(event) else event)


def written(candidate, code):
    return lambda texts: ev.CandidateWritten(candidate, texts.put(code), "digest")


def tamper(db, statement):
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            connection.execute(f"DROP TRIGGER {name}")
        connection.execute(statement)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(hints=st.lists(st.text(), max_size=5), score=st.floats(allow_nan=False, allow_infinity=False), raw=st.binary())
def test_events_and_texts_come_back_as_written(tmp_path_factory, hints, score, raw):
    db = tmp_path_factory.mktemp("log") / "odd name?#é.db"
    events = [*map(ev.HintGiven, hints), ev.BestChanged(3, score)]
    write(db, *events, written(0, raw))
    with Log(db) as log:
        *found, last = (record.event for record in log.records("a"))
        assert found == events
        assert log.texts.raw(last.code) == raw
        assert verify(log).problems == []


def test_a_text_is_stored_once_and_only_if_an_event_refers_to_it(db):
    def unused(texts):
        texts.put("never referred to")
        return ev.ClockTicked()

    write(db, written(0, "x = 1"), unused, written(1, "x = 1"))
    write(db, written(0, "x = 1"), run="b")
    assert column(db, "SELECT text FROM texts") == ["x = 1"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET data = '{}'",
        "DELETE FROM events",
        "REPLACE INTO events SELECT * FROM events",
        "UPDATE texts SET text = ''",
        "DELETE FROM texts",
        "REPLACE INTO texts SELECT id, 'other' FROM texts",
        "REPLACE INTO texts (rowid, id, text) VALUES (1, 'other', 'other')",
    ],
)
def test_nothing_can_be_changed(db, statement):
    write(db, written(0, "x = 1"))
    with closing(sqlite3.connect(db)) as connection, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        connection.execute(statement)


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("UPDATE events SET data = replace(data, '1.5', '9.5') WHERE seq = 2", "Event 2"),
        ("UPDATE events SET score = 9.5 WHERE seq = 2", "Event 2"),
        ("UPDATE events SET run = 'b' WHERE seq = 1", "Event 1"),
        ("UPDATE events SET time = 0 WHERE seq = 3", "Event 3"),
        ("DELETE FROM events WHERE seq = 2", "2 to 2 are missing"),
        ("DELETE FROM events WHERE seq = 3", "missing from the end"),
        ("UPDATE texts SET text = 'x = 2'", "does not match"),
        ("DELETE FROM texts", "which is missing"),
    ],
)
def test_verify_finds_an_edit_made_around_the_triggers(db, statement, finding):
    write(db, written(0, "x = 1"), ev.BestChanged(0, 1.5), ev.ClockTicked())
    tamper(db, statement)
    with Log(db) as log:
        (problem,) = verify(log).problems
    assert finding in problem


def test_a_failed_transaction_leaves_nothing(db):
    write(db, ev.ClockTicked())
    with pytest.raises(ZeroDivisionError):
        write(db, written(0, "x = 1"), lambda texts: 1 / 0)
    assert column(db, "SELECT count(*) FROM events UNION ALL SELECT count(*) FROM texts") == [1, 0]


def test_several_processes_keep_one_chain(db):
    script = """
import sys
from evolog.eventlog.events import HintGiven
from evolog.eventlog.writer import Writer
with Writer(sys.argv[1]) as log:
    for number in range(60):
        with log.transaction():
            log.append(sys.argv[2], HintGiven(str(number)))
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, db, run]) for run in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    with Log(db) as log:
        assert verify(log).problems == []
        for run in "abcd":
            assert [record.event.text for record in log.records(run)] == [str(number) for number in range(60)]


def test_a_reader_that_stops_halfway_holds_up_no_checkpoint(db):
    write(db, *[ev.ClockTicked()] * 3000)
    with Log(db) as reader, Writer(db) as writer:
        halfway = reader.records("a")
        next(halfway)
        with writer.transaction():
            writer.append("a", ev.ClockTicked())
        assert writer.rows("PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]
        assert sum(1 for _ in halfway) == 3000


def test_a_run_has_one_engine(db):
    write(db, ev.ClockTicked())
    with Log(db) as log:
        with hold_run(db, "a"), hold_run(db, "b"):
            assert log.is_live("a")
            with pytest.raises(WrongLog, match="being run by"), hold_run(db, "a"):
                pass
        assert not log.is_live("a")


@pytest.mark.parametrize("kind", ["text", "other program", "newer"])
@pytest.mark.parametrize("opener", [Log, Writer])
def test_a_file_that_is_not_ours_is_refused_and_left_alone(db, kind, opener):
    if kind == "text":
        db.write_text("name,score\n" * 50)
    else:
        if kind == "newer":
            write(db, ev.ClockTicked())
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript("CREATE TABLE other (x); PRAGMA user_version = 99")
    before = db.read_bytes()
    with pytest.raises(WrongLog, match="newer evolog" if kind == "newer" else "not an evolog log"):
        opener(db)
    assert db.read_bytes() == before


def test_a_damaged_file_is_named_as_such(db):
    write(db, *(ev.HintGiven("x" * 500) for _ in range(200)))
    os.truncate(db, db.stat().st_size // 2)
    before = db.read_bytes()
    with pytest.raises(LogError, match="damaged"):
        write(db, ev.ClockTicked())
    assert db.read_bytes() == before


def test_an_event_from_a_newer_version_is_refused():
    for type_, version in (("hint_given", 2), ("invented_later", 1)):
        with pytest.raises(LogError, match="newer evolog"):
            decoder(type_, version)


def test_a_network_file_system_is_refused_with_the_way_out(tmp_path, monkeypatch):
    shared = tmp_path / "my share"
    escaped = str(shared).replace(" ", "\\040")
    mounts = tmp_path / "mounts"
    mounts.write_text(f"a / ext4 rw 0 0\nb {escaped} nfs4 rw 0 0\nc {escaped}/scratch xfs rw 0 0\n")
    monkeypatch.setattr(filesystem, "MOUNTS", mounts)
    with pytest.raises(WrongLog, match=r"nfs4.*--db"):
        Writer(shared / "evolog.db")
    assert not shared.exists()
    Writer(shared / "scratch" / "evolog.db").close()


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM snapshots",
        "DROP VIEW runs",
        "CREATE TEMP TABLE t (x)",
        "ATTACH '{other}' AS other",
        "VACUUM INTO '{other}'",
        "PRAGMA journal_mode = DELETE",
        "SELECT 1; DROP VIEW runs",
    ],
)
def test_a_query_can_only_read(db, statement):
    write(db, ev.ClockTicked())
    other = db.with_name("other.db")
    with Log(db) as log, pytest.raises(WrongLog):
        query(log, statement.format(other=other))
    assert not other.exists()


def test_an_endless_query_can_be_cancelled(db):
    write(db, ev.ClockTicked())
    with Log(db) as log, closing(connect(db)) as connection, pytest.raises(QueryCancelled), query_errors(log):
        connection.set_progress_handler(lambda: True, 1000)
        connection.execute("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n")


def test_an_event_refers_to_every_text_id_in_its_fields_and_to_no_other_string():
    task = ev.Task(name="t", format="native", fingerprint="f", initial="a", files={"x.py": "b"}, templates={"t": "c"})
    assert ev.StudyPlanned("study", (task, task), ()).texts() == ["a", "b", "c"] * 2
    assert ev.CallRequested(0, "draft", "m", ("literal", ev.Quote("a")), (ev.Quote("b"),), 1).texts() == ["a", "b"]
    assert ev.CandidateWritten(1, "a", "digest").texts() == ["a"]
    assert ev.GeneCompared("gene", {"none": None, "gene": "a"}, 1, "reason").texts() == ["a"]
    assert ev.BestChanged(1, 0.5).texts() == []

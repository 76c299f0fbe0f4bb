"""A log is an input too. However it was harmed, it gives a right answer or a clear message, and is not written to."""

import gzip
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import pytest

from evolog.engine.exchange.histories.exporting import save_history, save_log
from evolog.engine.loop.replay import replay
from evolog.engine.reports import audit
from evolog.eventlog import events as ev
from evolog.eventlog.errors import LogError
from evolog.eventlog.listing import list_runs
from evolog.eventlog.reader import Log
from evolog.eventlog.records import ROW_COLUMNS, Row
from evolog.eventlog.verify import verify
from evolog.eventlog.writer import Writer
from support.capped import capped

SOUND = gzip.decompress(Path(__file__).with_name("format-1.sqlite.gz").read_bytes())
ENDLESS = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n)"
UNGUARD = "DROP TRIGGER events_no_update; DROP TRIGGER events_no_delete; DROP TRIGGER texts_no_update;"


def harm(db, script):
    db.write_bytes(SOUND)
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(UNGUARD + script)


def winner(db):
    with Log(db) as log:
        run = replay(log, "first").run
        return run.best.id, run.best.score, run.texts[run.best.code], len(run.lineage(run.best.id))


def assert_not_written(db):
    before = db.read_bytes()
    with pytest.raises(LogError):
        Writer(db)
    assert db.read_bytes() == before


@pytest.mark.parametrize(
    "script",
    [
        "DROP TABLE texts",
        f"DROP TABLE texts; CREATE VIEW texts AS SELECT {ENDLESS} AS id, 1 AS text",
        "PRAGMA user_version = 0",
        "UPDATE texts SET text = 'import os'",
        "UPDATE events SET data = json_set(data, '$.score', 99) WHERE type = 'candidate_settled'",
        "UPDATE events SET data = CAST(x'ff' AS TEXT) WHERE seq = 9",
        "UPDATE events SET time = 'noon'",
        "DELETE FROM events WHERE seq = 40",
    ],
)
def test_a_changed_log_gives_no_answer_and_is_not_written_to(db, script):
    harm(db, script)
    with pytest.raises(LogError, match="damaged"):
        winner(db)
    assert_not_written(db)
    for save in (save_history, save_log):
        with pytest.raises(LogError, match="damaged"), Log(db) as log:
            save(log, "first", db.with_name("copy"))


def test_what_else_a_log_defines_is_never_run(db):
    harm(
        db,
        f"""DROP VIEW runs; CREATE VIEW runs AS SELECT {ENDLESS}; CREATE VIEW pragma_user_version AS SELECT {ENDLESS};
        DROP TABLE snapshots; CREATE VIEW snapshots AS SELECT {ENDLESS} AS run, 1 AS seq, 1 AS shape, 1 AS state;
        CREATE TRIGGER trap AFTER INSERT ON EVENTS BEGIN SELECT {ENDLESS}; END""",
    )
    with Log(db) as log:
        assert list_runs(log)[0].best_score == winner(db)[1] == pytest.approx(2.585)
    assert_not_written(db)


def test_the_next_writer_puts_dropped_triggers_back(db):
    harm(db, "")
    Writer(db).close()
    with closing(sqlite3.connect(db)) as connection, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        connection.execute("DELETE FROM events")


def test_flipped_bits_change_no_answer(tmp_path):
    rng, refused = Random(0), 0
    (sound := tmp_path / "sound.db").write_bytes(SOUND)
    right = winner(sound)
    for number in range(40):
        content = bytearray(SOUND)
        for _ in range(rng.choice([1, 10])):
            content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        (db := tmp_path / f"{number}.db").write_bytes(content)
        with suppress(LogError), Log(db) as log:
            verify(log)
            list_runs(log)
        try:
            assert winner(db) == right
        except LogError:
            refused += 1
    assert 0 < refused < 40


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (ev.CandidateChosen, "data = json_set(data, '$.choice.parents', json('[-1]'))"),
        (ev.CandidateChosen, "data = json_set(data, '$.choice.context', json('[1000000]'))"),
        (ev.CandidateChosen, "data = json_set(data, '$.candidate', -1)"),
        (ev.BestChanged, "data = json_set(data, '$.candidate', 1000000)"),
        (ev.RunStarted, "data = json_set(data, '$.settings.workers', 'many')"),
        (ev.RunStarted, "data = replace(data, '\"settings\":{', '\"settings\":{\"a\":' || printf('%.*c', 99999, '['))"),
        (ev.RunFinished, f"type = 'limits_changed', data = '{json.dumps({'limits': {'budget': -1}})}'"),
        (ev.RunFinished, "version = 0"),
        (ev.RunFinished, "version = 'one'"),
        (ev.RunFinished, "time = 1e300"),
        (ev.RunFinished, "data = x'ff'"),
    ],
)
def test_nonsense_under_a_sound_hash_chain_is_refused(db, kind, change):
    last = f"SELECT max(seq) FROM events WHERE run = 'first' AND type = '{kind.type}'"
    harm(db, f"UPDATE events SET {change} WHERE seq = ({last})")
    with closing(sqlite3.connect(db)) as connection, connection:
        head = ""
        for row in connection.execute(f"SELECT {ROW_COLUMNS} FROM events ORDER BY seq").fetchall():
            head = Row(*row).chained_to(head)
            connection.execute("UPDATE events SET hash = ? WHERE seq = ?", (head, row[0]))
    with pytest.raises(LogError, match="evolog verify"):
        winner(db)
    with suppress(LogError), Log(db) as log:
        assert audit.check(log, "first", plugins=audit.plugins_of(log, "first")).difference


def test_an_endless_answer_is_refused_before_it_fills_memory(db):
    db.write_bytes(SOUND)
    said = capped(f"""
from evolog.eventlog import query
from evolog.eventlog.errors import WrongLog
from evolog.eventlog.reader import Log
query.MAX_BYTES = 25 << 20  # The real limit would take seconds.
numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT "
with Log({str(db)!r}) as log:
    for rest in ("i FROM n LIMIT 1000", "i FROM n", "zeroblob(1e7) FROM n", "zeroblob(9e8)"):
        try:
            print(len(query.query(log, numbers + rest).rows))
        except WrongLog as error:
            print(error)
""").splitlines()
    assert said[0] == "1000" and "LIMIT" in said[1] and "LIMIT" in said[2] and "too big" in said[3]

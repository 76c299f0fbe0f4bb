"""Snapshots, views and indexes change no answer."""

import sqlite3
from collections import Counter
from contextlib import closing

import msgspec
import pytest

import evolog
from evolog.engine.loop import snapshots
from evolog.engine.loop.replay import advance, first_step, replay
from evolog.engine.loop.snapshots import Snapshots
from evolog.eventlog.errors import LogError
from evolog.eventlog.reader import END, Log
from evolog.eventlog.writer import Writer
from support.runs import column, make_task, rows

SAVED = "SELECT seq FROM snapshots WHERE run = 'a' ORDER BY seq"


@pytest.fixture(autouse=True)
def close_together(monkeypatch):
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", 7)
    monkeypatch.setattr(snapshots, "BYTES_PER_EVENT", 10**6)


def packed(fold):
    """The order of every dictionary counts too."""
    return msgspec.msgpack.encode((fold.run, fold.policies, fold.outdated), enc_hook=lambda texts: None)


def assert_each_equals_a_replay(db, run="a"):
    """Both as the latest that was read, and as one that is reached backwards from the end."""
    with Log(db) as log:
        whole, scratch = Snapshots(log, run), first_step(log, run, END, {})
        saved = column(db, "SELECT seq FROM snapshots WHERE run = ? ORDER BY seq", run)
        assert len(saved) > 3 and whole.restore()
        for seq in saved:
            advance(scratch, log.records(run, scratch.run.seq, seq))
            assert packed(whole.restore(seq)) == packed(Snapshots(log, run, seq).restore()) == packed(scratch)


def change(db, sql, *parameters):
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(sql, parameters)


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_with_ties_late_analyses_and_winners_that_fall(world, db, direction):
    seen, honest = Counter(), world.score

    def score(trial):
        seen[trial.code] += 1
        falls = seen[trial.code] > 1 and seen.total() - len(seen) < 3  # The first two re-checks.
        return None if falls else honest(trial) // 3

    world.score, world.jitter, world.task = score, 3, {"direction": direction}
    world.run(db, "a", budget=15, workers=4, analyze=True)
    world.resume(db, "a", budget=25)
    assert column(db, "SELECT count(*) FROM events WHERE type = 'winner_checked' AND data LIKE '%\"held\":false%'")[0]
    assert_each_equals_a_replay(db)


def test_with_scores_that_a_new_checker_withdraws(tmp_path, db):
    task = make_task(tmp_path / "task")
    evolog.run(task, name="a", db=db, budget=8, workers=2, seed=0)
    (task / "checker.py").write_text("def check(answer):\n    return -answer\n")
    evolog.resume(db=db, budget=10, changed_task="rescore")
    assert_each_equals_a_replay(db)


def test_with_a_direction_that_is_turned(tmp_path, db):
    task = make_task(tmp_path / "task")
    evolog.run(task, name="a", db=db, budget=8, workers=2, seed=0)
    make_task(task, toml='direction = "minimize"')
    evolog.resume(db=db, budget=10, changed_task="rescore")
    assert_each_equals_a_replay(db)


def test_a_fork_has_its_own(world, db):
    world.run(db, "a", budget=10)
    world.fork(db, "a", name="b", budget=11)
    assert column(db, "SELECT count(*) FROM snapshots WHERE run = 'b'") >= [len(column(db, SAVED))]
    assert_each_equals_a_replay(db, "b")


@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM snapshots WHERE seq = ?",
        "UPDATE snapshots SET state = CAST(replace(state, 'improve', 'imqrove') AS BLOB) WHERE seq = ?",
        "UPDATE snapshots SET state = 'text' WHERE seq = ?",
        "UPDATE snapshots SET shape = 'of other code' WHERE ?",
    ],
)
def test_those_that_are_lost_or_damaged_are_passed_over_and_made_again(world, db, harm):
    world.run(db, "a", budget=12, workers=2)
    with Log(db) as log:
        last, saved = packed(replay(log, "a")), column(db, SAVED)
        change(db, harm, saved[2])
        assert Snapshots(log, "a").latest() < saved[2]
        assert packed(replay(log, "a")) == last
    world.resume(db, "a", budget=13)
    with Log(db) as log:
        assert Snapshots(log, "a").latest() == column(db, SAVED)[-1] > saved[-1]
    assert_each_equals_a_replay(db)


def test_those_that_someone_else_made_are_not_believed(world, db, tmp_path, monkeypatch):
    world.run(db, "a", budget=12)
    with monkeypatch.context() as forger, Writer(db) as log:
        forger.setenv("XDG_STATE_HOME", str(tmp_path / "forger"))
        fold = replay(log, "a")
        honest, fold.run.hint = packed(fold), "forged"
        Snapshots(log, "a", 0).save(log, fold)
        assert replay(log, "a").run.hint == "forged"
    with Log(db) as log:
        assert packed(replay(log, "a")) == honest


def test_those_of_events_that_are_gone_are_not_believed(world, db):
    world.run(db, "a", budget=12)
    change(db, "DROP TRIGGER events_no_delete")
    change(db, "DELETE FROM events WHERE seq > 40")
    with Log(db) as log:
        assert replay(log, "a").run.seq == 40
    world.resume(db, "a", budget=14)
    assert_each_equals_a_replay(db)


def test_a_fork_does_not_copy_damage_that_a_snapshot_hides(world, db):
    world.run(db, "a", budget=12)
    change(db, "DROP TRIGGER events_no_update")
    change(db, "UPDATE events SET data = json_set(data, '$.score', 99) WHERE type = 'best_changed' AND candidate = 0")
    with pytest.raises(LogError, match="damaged"):
        world.fork(db, "a", budget=13)


def test_a_number_too_large_for_one_stops_no_run(world, db, tmp_path):
    (method := tmp_path / "mine.py").write_text(
        "import evolog\nclass Mine(evolog.SearchMethod):\n    def choose(self, run, rng):\n"
        "        return evolog.Choice(operator='draft', reason='', tags={'hash': 2**100})\n"
    )
    assert world.run(db, "a", budget=6, search=str(method)).status == "finished"
    with Log(db) as log:
        assert replay(log, "a").run.candidates[6].tags == {"hash": 2**100}


def test_all_that_is_derived_may_be_dropped(world, db):
    live = world.run(db, "a", budget=20, workers=4)
    views = column(db, "SELECT name FROM sqlite_master WHERE type = 'view'")
    answers = [sorted(rows(db, f"SELECT * FROM {view}"), key=repr) for view in views]
    with Log(db) as log:
        last = replay(log, "a")
    assert msgspec.structs.replace(last.run, texts=live.texts) == live
    derived = rows(db, "SELECT type, name FROM sqlite_master WHERE type IN ('view', 'index') AND sql NOT NULL")
    for kind, name in [*derived, ("table", "snapshots")]:
        change(db, f"DROP {kind} {name}")
    with Log(db) as log:
        assert packed(replay(log, "a")) == packed(last)
        assert log.rows("SELECT best_score FROM runs") == [(live.best_score,)]
    Writer(db).close()
    assert [sorted(rows(db, f"SELECT * FROM {view}"), key=repr) for view in views] == answers

"""A log among other processes, other users and copies."""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import pytest

import evolog
from evolog.eventlog import events as ev
from evolog.eventlog import locks, writer
from evolog.eventlog.errors import LogError, WrongLog
from evolog.eventlog.listing import list_runs
from evolog.eventlog.reader import Log
from evolog.eventlog.writer import Writer
from support.histories import command
from support.landscapes import answer, world
from support.runs import column, until

OWNER, GUEST = 61001, 61002
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def tick(db):
    with Writer(db) as log, log.transaction():
        log.append("a", ev.ClockTicked())


def count_events(db):
    with Log(db) as log:
        list_runs(log)
        return log.rows("SELECT count(*) FROM events")[0][0]


def modes(folder):
    return {path.name: path.stat().st_mode & 0o077 for path in folder.rglob("*")}


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_a_new_log_its_side_files_and_its_exports_are_private(db, usual_umask):
    world().run(db, budget=2)
    for name in ("run.db", "run.jsonl", "run.jsonl.gz"):
        command("export", "-o", db.with_name(name), db=db)
    found = modes(db.parent)
    assert {"evolog.db-wal", "evolog.db-locks", "write", "run.db"} <= found.keys() and not any(found.values())


def test_the_side_files_of_a_shared_log_are_shared(db):
    tick(db)
    db.chmod(0o640)
    with Writer(db), locks.hold_run(db, "a"):
        found = modes(db.parent)
    assert found.pop("evolog.db-locks") == 0o050 and set(found.values()) == {0o040}


def become(user):
    os.setgid(user)
    os.setuid(user)


def as_user(user, function, *arguments):
    with ProcessPoolExecutor(1, get_context("fork"), become, (user,)) as pool:
        return pool.submit(function, *arguments).result()


@pytest.fixture
def common():
    """A log of OWNER's, in a folder that anybody may write to."""
    if os.geteuid():
        pytest.skip("only root can act as two users")
    with tempfile.TemporaryDirectory() as folder:
        tick(Path(folder) / "first.db")  # Loads what those users may not be able to read.
        Path(folder).chmod(0o777)
        as_user(OWNER, tick, db := Path(folder) / "evolog.db")
        yield db


def test_another_users_reading_leaves_the_owner_able_to_write(common):
    common.parent.chmod(0o1777)
    with pytest.raises(WrongLog, match="chmod"):
        as_user(GUEST, count_events, common)
    common.chmod(0o644)
    shutil.rmtree(common.with_name("evolog.db-locks"))
    assert as_user(GUEST, count_events, common) == 1
    with pytest.raises(WrongLog, match="may not write"):
        as_user(GUEST, tick, common)
    tick(common)
    assert count_events(common) == 2
    assert {path.stat().st_uid for path in common.parent.glob("evolog.db*")} == {OWNER}
    as_user(OWNER, tick, common)


def test_another_user_reads_a_shared_live_log(common):
    common.chmod(0o644)
    with Writer(common) as log:
        for _ in range(2):
            with log.transaction():
                log.append("a", ev.ClockTicked())
        assert as_user(GUEST, count_events, common) == 3


def test_the_owner_clears_what_another_users_sqlite_left_behind(common):
    common.chmod(0o644)
    assert as_user(GUEST, column, common, "SELECT count(*) FROM events") == [1]
    common.parent.chmod(0o1777)
    with pytest.raises(LogError, match=f"belongs to user {GUEST}"):
        as_user(OWNER, tick, common)
    common.parent.chmod(0o777)
    as_user(OWNER, tick, common)
    assert count_events(common) == 2


@pytest.mark.parametrize(
    "holding",
    [
        "from evolog.eventlog.writer import Writer; (held := Writer(db).transaction()).__enter__()",
        "import sqlite3; (held := sqlite3.connect(db)).execute('BEGIN IMMEDIATE')",
    ],
)
def test_a_wait_for_a_lock_names_the_process(db, holding, caplog, monkeypatch):
    for module in (locks, writer):
        monkeypatch.setattr(module, "SILENT_WAIT", 0.05)
    tick(db)
    script = f"import os, sys; db = sys.argv[1]; {holding}; os.kill(os.getpid(), {signal.SIGSTOP:d})"
    with subprocess.Popen([sys.executable, "-c", script, db]) as holder:
        try:
            os.waitid(os.P_PID, holder.pid, os.WSTOPPED)
            (waiting := threading.Thread(target=tick, args=(db,))).start()
            until(lambda: caplog.text)
        finally:
            holder.kill()
    waiting.join()
    assert f"kill -CONT {holder.pid}" in caplog.text and count_events(db) == 2


def test_a_copy_beside_an_idle_engine_is_current_and_known_as_unfinished(db, caplog, monkeypatch):
    monkeypatch.setattr(writer, "CHECKPOINT_INTERVAL", 0.3)
    values, copy = iter(range(2, 9)), db.with_name("copy.db")

    def best_of_copy():
        subprocess.run(["cp", db, copy], check=True)  # Closing the file here would release SQLite's locks.
        with closing(sqlite3.connect(f"{copy.as_uri()}?immutable=1", uri=True)) as connection:
            return connection.execute("SELECT best_score FROM runs").fetchone()[0]

    async def respond(model, request):
        if (value := next(values)) == 8:
            await asyncio.to_thread(until, lambda: best_of_copy() == 7, 20)
        return answer(value)

    world(lambda trial: float(trial.code[4:]), respond).run(db, "a", budget=7, search="greedy")
    count_events(copy)
    assert "before run 'a' had ended" in caplog.text
    caplog.clear()
    count_events(shutil.copy(db, db.with_name("whole.db")))
    assert not caplog.text


def ask_everything(db):
    with evolog.History(db) as history:
        return history.grep("x = "), history.blame(), history.costs(), history.diff("x", "y"), history.best().code


def test_a_read_only_log_answers_every_question_and_gets_no_side_file(common):
    for name in "xy":
        world().run(source := common.with_name("first.db"), name, budget=4)
    (folder := common.with_name("archive")).mkdir(0o755)
    Path(shutil.copy(source, folder)).chmod(0o444)
    right = ask_everything(source)
    assert as_user(GUEST, ask_everything, folder / source.name) == right
    assert [path.name for path in folder.iterdir()] == [source.name]

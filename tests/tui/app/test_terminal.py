"""The commands on a real terminal, and without one."""

import json
import os
import re
import signal
import sqlite3
from contextlib import closing

import pytest

from evolog.eventlog.reader import Log
from support.runs import column, evolog, make_task, rows, until
from support.terminal import Terminal


@pytest.fixture
def slow(tmp_path, db):
    """The arguments of a run that goes on until it is stopped, and takes little of the processor."""
    checker = "import time\ndef check(answer):\n    time.sleep(0.3)\n    return answer\n"
    yield "run", make_task(tmp_path / "task", checker=checker), "--max-time", "10m", "--workers", 1, "--db", db
    if is_live(db):
        os.kill(
            column(db, "SELECT json_extract(data, '$.pid') FROM events WHERE type = 'engine_started'")[-1],
            signal.SIGKILL,
        )


def is_live(db):
    with Log(db) as log:
        return log.is_live(log.find_run())


def candidates(db):
    return column(db, "SELECT candidates FROM runs")[0]


def test_a_dropped_connection_ends_the_tui_and_not_the_run(slow, db):
    with Terminal(*slow, controlling=False) as terminal:
        terminal.expect("● running")
        terminal.hang_up()
        assert terminal.process.wait(60) == 128 + signal.SIGHUP
    before = candidates(db)
    until(lambda: candidates(db) > before)

    with Terminal("watch", "--db", db, NO_COLOR="1") as terminal:
        terminal.expect("● running")
        terminal.type(":tree\r")
        terminal.expect("★")
        terminal.type("q")
        assert terminal.finish() == 0 and is_live(db)
        assert f"evolog watch task-1 --db {db}".encode() in terminal.output
        codes = {code for each in re.findall(rb"\x1b\[([\d;]*)m", terminal.output) for code in each.split(b";")}
        assert codes <= {b"0", b"1", b"2", b"4", b"7", b"39", b"49"}


@pytest.mark.parametrize(("answer", "status"), [("d", "running"), ("s", "stopped")])
def test_quitting_asks_what_to_do_and_prints_the_summary(slow, db, answer, status):
    with Terminal(*slow) as terminal:
        terminal.expect("● running")
        terminal.type("\x03")
        terminal.expect("Still going")
        terminal.type(answer)
        terminal.expect(f"Status       {status}")
        assert terminal.finish() == 0
    assert is_live(db) == (status == "running")


def test_a_wait_for_the_logs_lock_is_shown_and_leaves_the_screen_alive(slow, db):
    with Terminal(*slow, size=(160, 30)) as terminal, closing(sqlite3.connect(db, timeout=60)) as other:
        terminal.expect("● running")
        other.execute("BEGIN IMMEDIATE")
        terminal.type("P")
        terminal.expect("Waiting to write", 30)
        terminal.type("?")
        terminal.expect("Help: Overview")
        terminal.type("q")
        other.rollback()
        terminal.expect("‖ paused")


def test_a_candidate_is_edited_by_hand_and_scored_as_its_child(tmp_path, db):
    evolog("run", make_task(tmp_path / "task"), "--budget", 2, db=db)
    editor = tmp_path / "my editor"
    (scratch := tmp_path / "scratch").mkdir()
    with Terminal("watch", "--db", db, EDITOR=f"sh '{editor}'", VISUAL="", TMPDIR=str(scratch)) as terminal:
        terminal.expect("finished")
        terminal.type(":1\rE")
        terminal.expect("Set $EDITOR")
        editor.write_text("true")
        terminal.type("qE")
        terminal.expect("Nothing was changed")
        editor.write_text("""sed -i 's/return .*/return 4242.0/' "$1" """)
        terminal.type("E")
        terminal.expect("Score your edit of #1")
        terminal.type("A guess.\r")
        terminal.expect("#3: scored 4242")
    assert rows(db, "SELECT parent, score, plan FROM candidates WHERE candidate = 3") == [(1, 4242, "A guess.")]
    assert not list(scratch.glob("evolog-edit-*"))


def test_an_error_before_the_run_starts_reaches_the_terminal(db):
    with Terminal("run", "circle26", "--search", "gredy", "--db", db) as terminal:
        assert terminal.finish() == 2
        assert terminal.output == b"Error: Unknown search method 'gredy'. Did you mean 'greedy'?\r\n"


@pytest.mark.parametrize("flag", ["--plain", "--json"])
def test_plain_output_on_a_terminal_never_imports_textual(tmp_path, db, flag):
    task = make_task(tmp_path / "task")
    with Terminal("run", task, "--budget", 1, "--db", db, flag, PYTHONPROFILEIMPORTTIME="1") as terminal:
        assert terminal.finish() == 0
        assert b"evolog.engine.loop.engine" in terminal.output and b"finished" in terminal.output
        assert b"textual" not in terminal.output and b"\x1b" not in terminal.output


def test_watch_with_no_terminal_follows_a_detached_run_to_its_end(slow, db):
    profiled = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    started = evolog(*slow, "--budget", 4, "--detach", env=profiled)
    assert "evolog watch task-1" in started.stdout
    watched = evolog("watch", "--json", db=db, env=profiled)
    assert json.loads(watched.stdout)["status"] == "finished" and candidates(db) == 5
    assert "textual" not in started.stderr + watched.stderr

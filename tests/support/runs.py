"""Real tasks, real commands and real logs, in as few words as a test can spare."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

from evolog.engine.reports import audit
from evolog.eventlog.reader import Log
from evolog.eventlog.verify import verify

EVOLOG = (sys.executable, "-m", "evolog")
SPAWNED = []
"""Processes that must not outlive their test, even if it fails."""
CHECKER = "def check(answer):\n    return answer\n"


def program(value, before=""):
    """A program whose answer is the expression `value`."""
    return f"# EVOLVE-BLOCK-START\n{before}def solve():\n    return {value}\n# EVOLVE-BLOCK-END\n"


def reply(value, before="", plan="A plan."):
    return f"{plan}\n```python\n{program(value, before)}```\n"


def parent_value(request):
    """The number that the prompt's first program returns: the parent, or in a draft the initial program."""
    return float(re.search(r"return (\S+)", request.user)[1])


def make_task(folder, initial=1.0, checker=CHECKER, toml=""):
    """A native task whose score, by default, is whatever the program returns."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "task.toml").write_text(f'description = "Return a large number."\nentry = "solve"\n{toml}\n')
    (folder / "checker.py").write_text(checker)
    if initial is not None:
        (folder / "program.py").write_text(program(initial))
    return folder


def evolog(*arguments, db=None, expect=0, **options):
    """Run the command in a process of its own."""
    command = [*EVOLOG, *map(str, arguments), *(("--db", str(db)) if db else ())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def evolog_json(*arguments, **options):
    return json.loads(evolog(*arguments, "--json", **options).stdout)


def spawn(*arguments, db, **options):
    command = [*EVOLOG, *map(str, arguments), "--db", str(db)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    SPAWNED.append(subprocess.Popen(command, text=True, **(pipes | options)))
    return SPAWNED[-1]


def rows(db, sql, *parameters):
    with closing(sqlite3.connect(f"{db.as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(sql, parameters).fetchall()


def column(db, sql, *parameters):
    return [row[0] for row in rows(db, sql, *parameters)]


def until(condition, seconds=60):
    """Wait for something that another process does. A log that is not there yet counts as not yet."""
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        try:
            if found := condition():
                return found
        except sqlite3.OperationalError:
            pass
        time.sleep(0.005)
    raise AssertionError("the condition never came true")


def assert_sound(db):
    """The hash chain holds, and every decision of every run follows from its history."""
    with Log(db) as log:
        assert verify(log).problems == []
        for run in log.run_names():
            checked = audit.check(log, run, plugins=audit.plugins_of(log, run))
            assert checked.difference is None, checked.difference.explain(checked.fold.run)
            state = checked.fold.run
            assert {each.id for each in state.candidates if each.was_best} == set(state.improvements)

import csv
import io
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib import resources
from pathlib import Path

import pytest
from click.testing import CliRunner

from evolog import InputError, resume
from evolog.tui.cli import main
from support.model_server import ModelServer, failure
from support.runs import EVOLOG, column, evolog, make_task, program, reply, spawn, until

HOSTILE = "\x1b]0;title\x07[/b] x[i] \x9b31m"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A log with one run, `first`, whose best program and plan hold text that a terminal would obey."""
    folder = tmp_path_factory.mktemp("my runs é")
    answers = iter([reply(3, f"print({HOSTILE!r})  # \x1b[2J\n", plan=f"=1+1 {HOSTILE}"), reply(2), "Prose."])
    with ModelServer(lambda request: next(answers)) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        options = ("--model", "m", "--base-url", server.url, "--workers", 1, "--budget", 3, "--name", "first")
        evolog("run", make_task(folder / "task"), *options, db=folder / "evolog.db")
    return folder / "evolog.db"


def call(*arguments, db, expect=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--db", str(db)], catch_exceptions=False, color=True)
    assert result.exit_code == expect, result.output
    return result


def document(*arguments, **options):
    return json.loads(call(*arguments, "--json", **options).stdout, parse_constant=pytest.fail)


def test_a_run_with_no_model_says_so_and_json_stands_alone(tmp_path, db):
    with ModelServer(lambda request: "") as server:
        done = evolog("run", make_task(tmp_path / "task"), "--budget", 5, "--base-url", server.url, "--json", db=db)
    assert server.requests == []
    assert json.loads(done.stdout).keys() >= {"run", "status", "candidates", "best_candidate", "best_score"}
    assert "mutate" in done.stderr
    assert "--model" in done.stderr
    assert "--base-url has no effect" in done.stderr


def test_a_tilde_a_narrow_encoding_and_an_idle_option(tmp_path):
    env = os.environ | {"HOME": str(tmp_path), "PYTHONIOENCODING": "latin-1"}
    options = ("--max-evals", 1, "--name", "試", "--set", "mcts.children=2", "--db=~/my.db")
    printed = evolog("run", make_task(tmp_path / "task"), *options, env=env, cwd=tmp_path / "task").stdout
    assert "Note: mcts.children has no effect" in printed
    assert "Used the 1 evaluation of" in printed
    assert printed.endswith(f"evolog best '\\u8a66' --db {tmp_path / 'my.db'}\n")
    assert column(tmp_path / "my.db", "SELECT status FROM runs") == ["finished"]


STOPS_ITSELF = """
import os, signal, evolog

class Stopping(evolog.SearchMethod):
    def choose(self, run, rng):
        os.kill(os.getpid(), signal.SIGTSTP)
        return evolog.Choice(operator="improve", reason="", parents=(0,))
"""


def test_ctrl_z_within_a_turn_leaves_the_log_free_for_others(tmp_path, db):
    (tmp_path / "stopping.py").write_text(STOPS_ITSELF)
    options = ("--search", tmp_path / "stopping.py", "--budget", 1, "--workers", 1)
    with spawn("run", make_task(tmp_path / "task"), *options, db=db) as engine:
        try:
            stat = Path(f"/proc/{engine.pid}/stat")
            assert until(lambda: re.search(r"\) ([TZ]) ", stat.read_text()))[1] == "T"
            with closing(sqlite3.connect(db, timeout=0)) as other:
                other.execute("BEGIN IMMEDIATE")
            engine.send_signal(signal.SIGCONT)
            assert engine.wait(120) == 0
        finally:
            engine.kill()


def test_a_wrong_key_exits_with_1_and_the_cause_and_is_never_stored(tmp_path, db, monkeypatch):
    key = "sk-wrong-0123456789abcdefghijklmn"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with ModelServer(lambda request: failure(401, f"Incorrect API key: {key}")) as server:
        options = ("--model", "openai/m", "--base-url", server.url)
        done = evolog("run", make_task(tmp_path / "task"), *options, db=db, expect=1)
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert "Incorrect API key" in done.stderr
    assert "Incorrect API key" not in done.stdout, "a terminal would show it twice"
    assert key not in done.stdout + done.stderr
    assert not any(key.encode() in file.read_bytes() for file in tmp_path.glob("evolog.db*") if file.is_file())


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("run", "circle62"), "circle26"),
        (("run", "circle26", "--set", "budgte=1"), "budget"),
        (("run", "circle26", "--search", "gredy"), "greedy"),
        (("run", "circle26", "--iterations", 5), "--budget"),
        (("rnu", "circle26"), "run"),
        (("resume",), "no log"),
        (("runs",), "no log"),
        (("stop",), "no log"),
    ],
)
def test_wrong_input_exits_with_2_and_creates_no_log(db, arguments, advice):
    assert advice in call(*arguments, db=db, expect=2).stderr
    assert list(db.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("show", "frist"), "'first'"),
        (("show", "first", 99), "last is 3"),
        (("fork", "first", "--at", 9999), "no event 9999"),
        (("replay", "--at", 0), "had not begun"),
        (("sql", "SELECT * FROM candidate"), "candidates"),
        (("sql", "DELETE FROM events"), "read-only"),
        (("sql", "SELECT 1", "--cvs"), "--csv"),
        (("hint", "- Try hexagons."), "is finished"),
        (("run", "circle26", "--name", "first"), "already a run"),
    ],
)
def test_wrong_names_say_what_there_is(finished, arguments, advice):
    assert advice in call(*arguments, db=finished, expect=2).stderr


def test_an_error_repeats_no_key(finished, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "opensesame123")
    assert "'[redacted]'" in call("run", "circle26", "--set", "opensesame123", db=finished, expect=2).stderr


def test_the_api_refuses_a_mistyped_policy(finished):
    with pytest.raises(InputError, match="'rescore'"):
        resume(db=finished, changed_task="re-score")


def test_runs_show_and_replay_agree(finished):
    (listed,) = document("runs", db=finished)
    assert (listed["run"], listed["status"], listed["best_score"]) == ("first", "finished", 3)
    for arguments in (("show", "first"), ("replay",), ("replay", "--check")):
        shown = document(*arguments, db=finished)
        assert (shown["candidates"], shown["best_candidate"], shown["best_score"]) == (4, 1, 3)
    assert document("show", 1, db=finished) == document("show", "first", 1, db=finished)
    (at,) = column(finished, "SELECT seq FROM candidates WHERE candidate = 1")
    earlier = document("replay", "first", "--at", at, db=finished)
    assert (earlier["status"], earlier["candidates"], earlier["best_score"]) == ("running", 2, 1)


def test_best_gives_the_program_byte_for_byte(finished, tmp_path):
    (code,) = column(finished, "SELECT code FROM candidates WHERE candidate = 1")
    assert call("best", db=finished).stdout == code
    call("best", "-o", tmp_path / "new" / "best.py", db=finished)
    assert (tmp_path / "new" / "best.py").read_text() == code
    assert [each["code"] for each in document("best", "--top", 2, db=finished)] == [code, program(2)]


@pytest.mark.parametrize(
    "arguments",
    [("show", "first"), ("show", "first", 1), ("sql", "SELECT plan FROM candidates"), ("show", "first", 1, "--json")],
)
def test_text_from_a_model_stays_text(finished, arguments):
    printed = call(*arguments, db=finished).stdout
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", printed)
    assert "[/b] x[i]" in printed


def test_csv_holds_no_formula_and_json_no_infinity(finished):
    printed = call("sql", "SELECT plan, -1.5 FROM candidates WHERE candidate = 1", "--csv", db=finished).stdout
    _, (plan, number) = csv.reader(io.StringIO(printed))
    assert (plan[:5], number) == ("'=1+1", "-1.5")
    assert document("sql", "SELECT 1e999 AS a, 2 AS a", db=finished) == [{"a": None, "a:2": 2}]


def test_sql_can_look_at_the_past(finished):
    (at,) = column(finished, "SELECT seq FROM candidates WHERE candidate = 1")
    assert document("sql", "SELECT status FROM candidates", "--at", at, db=finished) == [
        {"status": "scored"},
        {"status": "pending"},
    ]


def test_the_ten_queries_run_and_never_scan_other_runs(finished):
    queries = resources.files("evolog.eventlog").joinpath("queries.sql").read_text().split("\n\n")
    assert len(queries) == 10
    with closing(sqlite3.connect(finished)) as stock:
        for query in queries:
            rows = stock.execute(query, {"run": "first"}).fetchall()
            assert len(document("sql", query, db=finished)) == len(rows) > 0, query
            plan = [row[3] for row in stock.execute(f"EXPLAIN QUERY PLAN {query}", {"run": "first"})]
            steps = [step for step in plan if re.match(r"(SCAN|SEARCH) (?!line|json_each|piece|CONSTANT|\()", step)]
            assert [step for step in steps if not re.search(r"\((run|rowid|id)=\?", step)] == [], query


def test_verify_exits_with_1_on_an_edited_log(finished, db):
    assert document("verify", db=finished)["ok"]
    with closing(sqlite3.connect(finished)) as source, closing(sqlite3.connect(db)) as copy:
        source.backup(copy)
        copy.executescript("DROP TRIGGER events_no_update; UPDATE events SET score = 99 WHERE score = 3")
    assert "does not match" in call("verify", db=db, expect=1).stdout


def test_a_new_task_checks_and_a_broken_one_blames_the_set_up(tmp_path, db):
    task = tmp_path / "my tâche"
    call("init", task, db=db)
    assert document("check", task, db=db)["status"] == "scored"
    (task / "checker.py").write_text("import no_such_package\n")
    remedy = f"'no_such_package'\nThe task runs in {sys.executable}."
    assert remedy in call("check", task, "--python", sys.executable, db=db, expect=1).stderr
    assert not db.exists()
    run = subprocess.run([*EVOLOG, "run", task, "--python", sys.executable, "--db", db], capture_output=True, text=True)
    assert remedy in run.stderr


def test_doctor_names_keys_without_showing_them(db, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    report = document("doctor", db=db)
    assert report["keys"]["OPENAI_API_KEY"] is True
    assert report["ok"] == any(each["works"] for each in report["sandbox"].values())
    assert "sk-secret" not in json.dumps(report)


@pytest.mark.parametrize("arguments", [["--help"], ["runs"], ["show"], ["resume", "--json"]])
def test_headless_commands_load_nothing_heavy(finished, tmp_path, arguments):
    shutil.copy(finished, tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "evolog", *arguments]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert re.findall(r"\| +(textual|numpy|scipy|aiohttp|genai_prices|matplotlib|distributed)$", imports, re.M) == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("re", "resume"), ("show f", "first"), ("run circ", "circle26"), ("run x --search map", "map-elites")],
)
def test_the_shell_completes(finished, typed, offered):
    words = {"COMP_WORDS": f"evolog {typed}", "COMP_CWORD": str(len(typed.split()))}
    env = {"_EVOLOG_COMPLETE": "bash_complete", "EVOLOG_DB": str(finished), **words}
    assert f"plain,{offered}\n" in CliRunner().invoke(main, env=env, prog_name="evolog").stdout

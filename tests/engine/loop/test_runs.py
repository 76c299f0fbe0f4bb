"""Whole runs, with a real sandbox and a real server."""

import itertools
import os
import signal
import sqlite3
import threading
from contextlib import closing

import pytest

import evolog
from support.model_server import HANG_UP, ModelServer, completion, failure
from support.runs import assert_sound, column, make_task, parent_value, program, reply, rows, until


def run(task, db, server, **options):
    defaults = {"model": "scripted", "base_url": server.url, "workers": 1, "seed": 0}
    return evolog.run(task, db=db, **(defaults | options))


def script(*answers):
    queue = iter(answers)
    return ModelServer(lambda request: next(queue))


def improver(request):
    return reply(parent_value(request) + 1, before=f"# {len(request.user)}\n")


@pytest.fixture
def task(tmp_path):
    return make_task(tmp_path / "task", toml="[limits]\nseconds = 30")


def test_every_proposal_is_listed_with_its_outcome_and_duplicates_cost_no_evaluation(tmp_path, db):
    task = make_task(tmp_path / "task", toml="[limits]\nseconds = 2")
    absent = "<<<<<<< SEARCH\n    return 77\n=======\n    return 78\n>>>>>>> REPLACE"
    answers = [reply(2), "Prose alone.", reply(2), absent, reply(0, "while True: pass\n"), *map(reply, range(3, 8))]
    with script(*answers) as server:
        result = run(task, db, server, budget=10)
    expected = ["scored", "scored", "unparsable", "duplicate", "unparsable", "timeout", *["scored"] * 5]
    assert column(db, "SELECT status FROM candidates ORDER BY candidate") == expected
    assert column(db, "SELECT candidate FROM evaluations") == [0, 0, 1, 5, 6, 7, 8, 9, 10, 10]
    assert "return 77" in column(db, "SELECT feedback FROM candidates WHERE candidate = 4")[0]
    assert (result.status, result.candidates, result.best_candidate, result.best_score) == ("finished", 11, 10, 7)
    assert_sound(db)


def test_sql_gives_the_very_prompts_and_replies_that_were_exchanged(task, db):
    with ModelServer(improver) as server:
        run(task, db, server, budget=8)
    exchanged = [(each.system, each.user, improver(each)) for each in server.requests]
    assert rows(db, "SELECT system_prompt, user_prompt, reply FROM model_calls ORDER BY seq") == exchanged
    assert column(db, "SELECT count(*) FROM texts WHERE text LIKE ?", f"%{program(1.0)}%") == [1]


def test_the_initial_programs_metrics_and_feedback_are_in_the_first_prompt(tmp_path, db):
    checker = "def check(answer):\n    return {'score': answer, 'feedback': 'Try a lattice.', 'metrics': {'gap': 0.25}}"
    with ModelServer(improver) as server:
        run(make_task(tmp_path / "task", checker=checker), db, server, budget=1)
    assert "Try a lattice." in server.requests[0].user
    assert "gap = 0.25" in server.requests[0].user
    assert "Return a large number." in server.requests[0].system


def test_usage_counts_whatever_became_of_the_reply_and_absent_usage_is_unknown(task, db):
    cut_off = completion(reply(99), finish="length", usage=(20, 2))
    answers = [completion(reply(2), usage=(10, 1)), cut_off, completion("Prose.", usage=(30, 3))]
    prices = {"model.input_price": 1e6, "model.output_price": 2e6}
    with script(*answers, completion(reply(3), usage=None)) as server:
        known = run(task, db, server, budget=3, settings=prices)
        unknown = evolog.resume(db=db, budget=4)
    assert (known.input_tokens, known.output_tokens, known.cost, known.best_score) == (60, 6, 72, 2)
    assert (unknown.input_tokens, unknown.cost, unknown.known_cost) == (None, None, 72)


def test_an_unknown_price_is_null_and_a_cap_on_cost_asks_for_it(task, db):
    with ModelServer(improver) as server:
        assert run(task, db, server, budget=1).cost is None
        with pytest.raises(evolog.InputError, match=r"model\.input_price"):
            run(task, db, server, max_cost=1)
    assert column(db, "SELECT cost FROM model_calls") == [None]
    assert len(server.requests) == 1


def test_an_outage_is_waited_out_and_burns_no_budget(task, db):
    limited = failure(429, "Slow down.", {"Retry-After": "0.05"})
    with script(limited, HANG_UP, reply(2), failure(503, "Loading."), reply(3)) as server:
        result = run(task, db, server, budget=2)
    assert (result.status, result.statuses, result.model_calls) == ("finished", {"scored": 3}, 2)
    assert column(db, "SELECT count(*) FROM events WHERE type = 'call_delayed'") == [3]


def test_an_outage_past_the_users_patience_stops_the_run(task, db):
    with ModelServer(lambda request: failure(503, "Down for repairs.")) as server:
        result = run(task, db, server, budget=2, settings={"model.patience": 0.01})
    assert result.status == "failed"
    assert "Down for repairs." in result.reason


@pytest.mark.parametrize(
    "refusal",
    [
        failure(401, "Incorrect API key provided."),
        failure(404, "The model does not exist."),
        failure(429, "Your account is empty.", type="insufficient_quota"),
    ],
)
def test_a_wrong_key_name_or_account_stops_the_run_and_it_resumes_whole(task, db, refusal):
    with ModelServer(lambda request: refusal) as server:
        stopped = run(task, db, server, budget=5, workers=2)
        assert stopped.status == "failed"
        assert refusal.body["error"]["message"] in stopped.reason
        assert len(server.requests) <= 2
        numbers = itertools.count(2)
        server.respond = lambda request: reply(next(numbers))
        assert evolog.resume(db=db, model="mended").statuses == {"scored": 6}
    assert column(db, "SELECT DISTINCT model FROM candidates WHERE candidate > 0") == ["mended"]
    assert_sound(db)


def test_reaching_the_target_ends_a_back_off_and_a_spinning_candidate(task, db):
    first_two = iter([failure(429, "Wait.", {"Retry-After": "600"}), reply(0, "while True: pass\n")])
    lock = threading.Lock()

    def respond(request):
        with lock:
            answer = next(first_two, None)
        while answer is None and not column(db, "SELECT 1 FROM allocations WHERE candidate > 0"):
            threading.Event().wait(0.01)
        return answer or reply(50)

    with ModelServer(respond) as server:
        result = run(task, db, server, budget=3, target=10, workers=3)
    assert (result.status, result.best_score, result.statuses) == ("finished", 50, {"scored": 2, "pending": 2})
    assert result.recheck.held


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("checker.py", "def check(answer):\n    return float(open('weights.txt').read())", "weights.txt"),
        ("checker.py", "def check(answer:\n", "SyntaxError"),
        ("program.py", program(1, "import no_such_package\n"), "no_such_package"),
    ],
)
def test_a_fault_of_the_set_up_stops_the_run_before_any_call(task, db, file, content, cause):
    sound = (task / file).read_text()
    (task / file).write_text(content)
    with ModelServer(improver) as server:
        result = run(task, db, server, budget=1)
        assert (result.status, server.requests) == ("failed", [])
        assert cause in result.reason
        (task / file).write_text(sound)
        assert evolog.resume(db=db).best_score == 2
    assert_sound(db)


def test_a_poor_initial_program_does_not_stop_the_run(tmp_path, db):
    with script(reply(3)) as server:
        result = run(make_task(tmp_path / "task", initial="1 / 0"), db, server, budget=1)
    assert rows(db, "SELECT operator, status FROM candidates") == [("initial", "crashed"), ("debug", "scored")]
    assert "ZeroDivisionError" in server.requests[0].user
    assert result.best_score == 3


def test_bad_candidates_get_the_right_status_do_no_harm_and_leave_the_run_going(tmp_path, db, monkeypatch):
    secret, home, outside = "sk-test-0123456789abcdefghijklmnop", tmp_path / "home", tmp_path / "outside.txt"
    home.mkdir()
    (home / "diary.txt").write_text("private words")
    monkeypatch.setenv("OPENAI_API_KEY", secret)
    monkeypatch.setenv("HOME", str(home))
    limits = "[limits]\nseconds = 3\nmemory_mb = 200\ndisk_mb = 8\nprocesses = 32"
    checker = "def check(answer):\n    assert isinstance(answer, float), 'Not a number.'\n    return answer"
    task = make_task(tmp_path / "task", checker=checker, toml=limits)
    (task / ".env").write_text(f"OPENAI_API_KEY={secret}")
    with ModelServer(None) as server:
        bad = {
            "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\nwhile True: pass": {"timeout"},
            "import sys; sys.exit(0)": {"crashed"},
            "import os; os._exit(0)": {"crashed"},
            "import ctypes; ctypes.string_at(0)": {"crashed"},
            "hoard = [b'x' * 10**7 for _ in range(200)]": {"out_of_memory"},
            "for _ in range(2000): print('x' * 10**4)": {"scored", "crashed"},
            "for i in range(200): open(f'f{i}', 'wb').write(b'x' * 10**6)": {"crashed"},
            "import subprocess\nall([subprocess.Popen(['sleep', '60']) for _ in range(500)])": {"crashed"},
            "ANSWER = float('nan')": {"invalid"},
            "ANSWER = float('inf')": {"invalid"},
            "ANSWER = {'score': 1e9}; print('{\"score\": 1e9}')": {"invalid"},
            "import os; print(dict(os.environ))": {"scored"},
            f"print(open({str(task / '.env')!r}).read())": {"crashed"},
            f"print(open({str(db)!r}, 'rb').read(15))": {"crashed"},
            f"print(open({str(home / 'diary.txt')!r}).read())": {"crashed"},
            f"open({str(outside)!r}, 'w').write('x')": {"crashed"},
            f"import urllib.request as web; web.urlopen({server.url!r}, b'{{}}')": {"crashed"},
        }
        answers = iter([*(reply("ANSWER", f"ANSWER = 0.5\n{code}\n") for code in bad), reply(2.0)])
        server.respond = lambda request: next(answers)
        result = run(task, db, server, budget=len(bad) + 1)
    statuses = column(db, "SELECT status FROM candidates ORDER BY candidate")[1:-1]
    assert {
        code: status for (code, right), status in zip(bad.items(), statuses, strict=True) if status not in right
    } == {}
    assert (result.status, result.best_score, len(server.requests)) == ("finished", 2, len(bad) + 1)
    with closing(sqlite3.connect(db)) as connection:
        everything = "\n".join(connection.iterdump())
    assert [leak for leak in (secret, "private words", "SQLite format 3") if leak in everything] == []
    assert not outside.exists()
    assert db.stat().st_size < 2_000_000


def test_ctrl_c_in_the_python_api_keeps_the_reply_in_flight(task, db):
    def respond(request):
        os.kill(os.getpid(), signal.SIGINT)
        until(lambda: column(db, "SELECT 1 FROM events WHERE type = 'interrupt_requested'"))
        return reply(2)

    with ModelServer(respond) as server, pytest.raises(KeyboardInterrupt):
        run(task, db, server, budget=3)
    assert (column(db, "SELECT reply FROM model_calls"), column(db, "SELECT status FROM runs")) == (
        [reply(2)],
        ["interrupted"],
    )

"""Scripted agents, through the real command, sandbox and gateway, against a scripted model on loopback."""

import asyncio
import json
import os
import signal
import socket
import textwrap

import aiohttp
import pytest

from evolog.engine.generators.agent import gateway
from evolog.engine.generators.agent.workspace import read_back
from evolog.engine.programs import bundle
from evolog.engine.programs.edits import EditError
from evolog.eventlog.events import Task
from support.model_server import ModelServer, Response, completion, failure
from support.runs import assert_sound, column, evolog, evolog_json, make_task, program, reply, rows, spawn, until
from support.sandboxes import BACKENDS, marker, processes_with

KEY = "sk-test-Zq81mWx0Lp3Rt7Vb2Nc5"
PRICES = ("--set", "model.input_price=1", "--set", "model.output_price=100")
LIBRARY = """
import json, os, re, socket, subprocess, sys, time, urllib.error, urllib.request

def ask(key=os.environ["OPENAI_API_KEY"], **fields):
    body = {"model": "the-dearest", "messages": [{"role": "user", "content": "Next?"}], **fields}
    url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"Authorization": "Bearer " + key}
    try:
        answer = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"
    return json.load(answer)["choices"][0]["message"]["content"]

def write(value):
    text = open("program.py").read()
    open("program.py", "w").write(re.sub(r"return \\S+", f"return {value}", text))

def trial():
    return subprocess.check_output(["evolog-try"], text=True)
"""


@pytest.fixture
def search(tmp_path, db, monkeypatch):
    """The arguments of a run whose agent is this script."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    make_task(tmp_path / "task")

    def arguments(script, server, *flags, models=("openai/small",)):
        (tmp_path / "agent.py").write_text(LIBRARY + textwrap.dedent(script))
        named = [word for name in models for word in ("--model", name)]
        agent = ("--agent", f"command:python {tmp_path / 'agent.py'}", *named, "--base-url", server.url)
        plain = ("--search", "greedy", "--set", "noise_repeats=0", "--budget", 1)
        return ("run", tmp_path / "task", *agent, *plain, *flags)

    return arguments


def events(db, kind):
    return [json.loads(data) for data in column(db, "SELECT data FROM events WHERE type = ?", kind)]


def agent_output(db):
    return column(db, "SELECT text FROM texts WHERE id = ?", events(db, "agent_finished")[-1]["output"])[0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_agent_calls_tries_and_leaves_a_candidate_and_reaches_nothing_else(search, db, tmp_path, backend):
    (tmp_path / "task/labels.csv").write_text("hidden")
    (tmp_path / "task/task.toml").write_text((tmp_path / "task/task.toml").read_text() + 'holdout = ["labels.csv"]')
    with (tmp_path / "task/checker.py").open("a") as checker:
        checker.write("def holdout(answer):\n    return {'test': 31337}\n")
    answers = iter([failure(429, "Slow down.", {"retry-after": "0.01"}), completion("7"), completion(f"Raised. {KEY}")])
    with ModelServer(lambda request: next(answers)) as server, socket.create_server(("127.0.0.1", 0)) as other:
        script = f"""
            assert "Return a large number." in sys.stdin.read() and os.listdir() == ["program.py"]
            write(ask(n=9, tools=[{{"type": "web_search"}}, {{"type": "function"}}]))
            print(trial(), trial(), ask(), ask(key="guess"), dict(os.environ))
            print(ask(messages=[{{"content": [{{"type": "image_url", "image_url": {{"url": "{server.url}"}}}}]}}]))
            for path in {[str(tmp_path / "task" / name) for name in ("labels.csv", "checker.py")] + [str(db)]}:
                try: print("REACHED", open(path, "rb").read())
                except OSError: pass
            for act in (lambda: open("{tmp_path}/task/program.py", "a"),
                        lambda: open("/proc/{os.getpid()}/environ").read(),
                        lambda: socket.create_connection({other.getsockname()}),
                        lambda: socket.create_connection({server.server_address})):
                try: print("REACHED", act())
                except OSError: pass
        """
        flags = ("--sandbox", backend, "--allow-network", "--allow-read", tmp_path, "--set", "coder.trials=1")
        summary = evolog_json(*search(script, server, *flags, *PRICES), db=db)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    output = agent_output(db)
    assert summary["best_score"] == 7
    assert all(each in output for each in ("Score: 7.0", "No trials are left", "401 ", "by URL"))
    assert not any(each in output for each in ("REACHED", "31337"))
    assert "Raised. [redacted]" in output
    assert KEY not in str(rows(db, "SELECT text FROM texts"))
    sent = server.requests[1]
    assert (sent.headers["authorization"], sent.body["model"]) == (f"Bearer {KEY}", "small")
    assert (sent.body["tools"], "n" in sent.body) == ([{"type": "function"}], False)
    calls = rows(db, "SELECT candidate, purpose, cost, user_prompt LIKE '%Next?%' FROM model_calls")
    assert calls == [(1, "agent", pytest.approx(510e-6), 1)] * 2
    assert_sound(db)


def test_the_cost_limit_holds_across_agents(search, db):
    def lavish(request):
        return completion("1", usage=(100, request.body["max_tokens"]))

    script = "while ask(max_tokens=2000) == '1': write(time.time())"
    with ModelServer(lavish) as server:
        evolog(*search(script, server, *PRICES, "--budget", 9, "--model-calls", 3, "--max-cost", 3), db=db)
    spent = sum(100e-6 + request.body["max_tokens"] * 100e-6 for request in server.requests)
    assert 2.5 < spent <= 3
    assert sum(column(db, "SELECT cost FROM model_calls")) == pytest.approx(spent)
    assert events(db, "search_ended")[0]["rule"] == "max_cost"
    assert_sound(db)


def test_an_agent_that_runs_into_its_limits_still_leaves_its_candidate(search, db):
    script = "write(5)\nfor _ in range(5): ask(); trial()\ntime.sleep(600)"
    limits = ("--set", "coder.turns=2", "--set", "coder.seconds=3s", "--max-evals", 4, "--workers", 1)
    with ModelServer(lambda request: "Go on.") as server:
        assert evolog_json(*search(script, server, *limits), db=db)["best_score"] == 5
    assert len(server.requests) == 2
    assert (len(events(db, "trial_finished")), len(events(db, "evaluation_finished"))) == (1, 3)
    assert len(events(db, "agent_refused")) == 2


def test_a_killed_engine_leaves_no_agent_and_its_best_trial_is_kept(search, db):
    name = marker()
    script = f"write(9); trial(); write(3); trial(); subprocess.run(['sh', '-c', 'sleep 600; :', '{name}'])"
    with ModelServer(lambda request: "") as server:
        with spawn(*search(script, server), db=db) as engine:
            try:
                until(lambda: processes_with(name))
            finally:
                engine.send_signal(signal.SIGKILL)
        until(lambda: not processes_with(name))
        assert evolog_json("resume", db=db)["best_score"] == 9
    assert len(events(db, "agent_started")) == 1
    assert_sound(db)


def test_an_agent_is_kept_for_a_stall(search, db):
    values = iter([2, 0.1, 0.2, 0.3])
    flags = ("--budget", 4, "--workers", 1, "--set", "coder.after=2", "--set", "model.agent:openai/big.weight=1e9")
    with ModelServer(lambda request: reply(next(values))) as server:
        evolog(*search("write(8)", server, *flags, models=("openai/small", "agent:openai/big")), db=db)
    assert column(db, "SELECT model FROM candidates") == [None, *["openai/small"] * 3, "agent:openai/big"]


@pytest.mark.parametrize(
    ("script", "cause"), [("sys.exit('Log in first.')", "Log in first."), ("ask()", "Check the key in OPENAI_API_KEY")]
)
def test_an_agent_that_cannot_work_stops_the_run(search, db, script, cause):
    with ModelServer(lambda request: failure(401, f"Incorrect API key {KEY}")) as server:
        done = evolog(*search(script, server, "--budget", 5, "--workers", 1), db=db, expect=1)
    assert cause in done.stdout + done.stderr
    assert KEY not in done.stdout + done.stderr
    assert len(events(db, "agent_started")) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--agent", "claud", "--model", "openai/x"), "Did you mean"),
        (("--agent", "command:true"), "needs a language model"),
        (("--model", "agent:openai/x"), "Add --agent"),
        (("--agent", "command:no-such-agent", "--model", "openai/x"), "was not found"),
    ],
)
def test_a_wrong_set_up_is_refused_before_the_run(search, tmp_path, db, flags, message):
    with spawn("run", tmp_path / "task", *flags, db=db) as engine:
        assert message in engine.communicate()[1]


async def test_a_slow_reply_is_streamed_with_signs_of_life(monkeypatch):
    async def slow(path, headers, body):
        await asyncio.sleep(0.1)
        return gateway.Response(200, f"data: {path}\n\n".encode())

    monkeypatch.setattr(gateway, "KEEP_ALIVE_SECONDS", 0.01)
    async with asyncio.TaskGroup() as tasks, aiohttp.ClientSession() as client:
        server, listening = gateway.Gateway(slow, tasks), socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/v1/messages?beta=true"
        server.listen(listening)
        bodies = ('{"stream": true}', "[" * 100_000, '{"a": "\\ud800"}')
        slowly, *wrong = [await client.post(url, data=body, headers={"x-api-key": server.token}) for body in bodies]
        text = await slowly.text()
        server.close()
    assert text.startswith(": waiting\n\n") and text.endswith("data: /messages\n\n")
    assert [each.status for each in wrong] == [404, 404]
    assert listening.fileno() == -1


def test_only_the_regions_of_the_programs_files_are_read_back():
    task = Task(name="t", format="native", fingerprint="", spec={"programs": ["a.py", "b.py"]})
    base = bundle.join({"a.py": "FIXED = 1\n" + program(1), "b.py": "B = 1\n"})
    edit = read_back(task, None, base, {"a.py": "FIXED = 2\r\n" + program(2), "b.py": "B = 2", "c.py": ""}, 1000)
    assert bundle.split(task, edit.code) == {"a.py": "FIXED = 1\n" + program(2), "b.py": "B = 2\n"}
    assert "dropped" in edit.plan
    for files in ({"a.py": program(2)}, {"a.py": program(2), "b.py": "x" * 1000}):
        with pytest.raises(EditError):
            read_back(task, None, base, files, 1000)


def test_a_lost_first_reply_costs_a_candidate_and_not_the_run(search, db):
    answers = iter([Response(200, iter([b'{"choices": [{"message": {"content": "cut'])), "2"])
    with ModelServer(lambda request: next(answers)) as server:
        summary = evolog_json(*search("write(float(ask()))", server, "--budget", 2), db=db)
    assert (summary["status"], summary["best_score"], summary["lost_calls"]) == ("finished", 2, 1)

"""A coding agent's calls and trials, under its candidate."""

import re

import pytest

from support.model_server import ModelServer
from support.runs import column, evolog, make_task
from support.tui import watching

AGENT = """
import json, os, re, subprocess, urllib.request

for _ in range(2):
    body = json.dumps({"model": "small", "messages": [{"role": "user", "content": "Next?"}]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    answer = urllib.request.urlopen(urllib.request.Request(url, body, headers))
    value = json.load(answer)["choices"][0]["message"]["content"].split()[-1]
    program = open("program.py").read()
    open("program.py", "w").write(re.sub(r"return \\S+", f"return {value}", program))
    subprocess.run(["evolog-try"])
"""


@pytest.fixture
def worked(tmp_path, db, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-dummy")
    (tmp_path / "agent.py").write_text(AGENT)
    replies = iter(["Try [/b] 5", "Try 7"])
    with ModelServer(lambda request: next(replies)) as server:
        agent = "--agent", f"command:python {tmp_path / 'agent.py'}", "--model", "openai/small"
        evolog("run", make_task(tmp_path / "task"), *agent, "--base-url", server.url, "--budget", 1, db=db)
    return db


async def test_calls_and_trials_appear_in_order_as_they_happen(worked):
    def second(kind):
        return column(worked, "SELECT seq FROM events WHERE type = ? ORDER BY seq", kind)[1]

    async with watching(worked, size=(160, 48), start="candidate") as tui:
        await tui.press("]", "]")
        assert re.search(
            r"Call 1.*Try \[/b\] 5.*Trial 1 · 5.*Call 2.*Try 7.*Trial 2 · 7.*Finished", tui.text, re.DOTALL
        )
        await tui.travel(second("call_requested"))
        await tui.press("1")
        assert re.search(r"#1 .*: 2 calls, 1 trial.*\n.*╰ calling", tui.text)
        await tui.press("2", "e")
        assert "Call 2 · waiting for the reply" in tui.text and "Trial 2" not in tui.text
        await tui.travel(second("trial_requested"))
        assert "Trial 2" in tui.text and "evaluating…" in tui.text
        await tui.press("1")
        assert "╰ evaluating a trial" in tui.text

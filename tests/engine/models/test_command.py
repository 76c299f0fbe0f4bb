import asyncio
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from evolog.engine.models.model import ModelError, ModelOptions, Reply, Request
from evolog.engine.models.providers import connect

ASK = Request("be brief", "hello")


def shell(script, **options):
    return connect(f"command:sh -c {shlex.quote(script)}", ModelOptions(**options))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def lingering(path):
    return f"trap '' TERM; sleep 600 & echo $! > {shlex.quote(str(path))}"


async def pid_in(path):
    await until(lambda: path.exists() and path.read_text().endswith("\n"))
    return int(path.read_text())


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


async def test_the_prompt_is_text_on_standard_input():
    user = "$(exit 1) é\n" * 50_000
    assert await connect("command:cat", ModelOptions()).complete(Request("s", user)) == Reply(f"s\n\n{user}")


async def test_a_command_need_not_read_its_prompt():
    reply = await shell(r"printf '<think>hm</think>a\377\0'").complete(Request("", "x" * 10**6))
    assert (reply.text, reply.reasoning) == ("a\ufffd", "hm")


async def test_a_failure_is_an_outage_only_once_the_command_has_worked():
    model = shell("grep hello || { echo not logged in >&2; exit 3; }")
    for kind in ("config", "retry"):
        with pytest.raises(ModelError, match="status 3: not logged in") as caught:
            await model.complete(Request("", "bye"))
        assert caught.value.kind == kind
        await model.complete(ASK)


async def test_limits_on_time_and_output():
    with pytest.raises(ModelError, match=r"model\.timeout"):
        await shell("sleep 600", timeout=0.05).complete(ASK)
    with pytest.raises(ModelError, match="more than 16 MiB"):
        await shell("yes").complete(ASK)


async def test_children_end_with_the_command(tmp_path):
    assert (await shell(lingering(tmp_path / "pid") + "; echo hi").complete(ASK)).text == "hi\n"
    child = await pid_in(tmp_path / "pid")
    await until(lambda: is_gone(child))


async def test_children_end_on_cancel(tmp_path):
    call = asyncio.create_task(shell(lingering(tmp_path / "pid") + "; wait").complete(ASK))
    child = await pid_in(tmp_path / "pid")
    assert not is_gone(child)
    call.cancel()
    await until(lambda: is_gone(child) and call.cancelled())


@pytest.mark.parametrize("turns", range(1, 6))
async def test_a_cancel_during_the_start_is_prompt(tmp_path, turns):
    call = asyncio.create_task(shell(lingering(tmp_path / "pid") + "; wait").complete(ASK))
    for _ in range(turns):
        await asyncio.sleep(0)
    time.sleep(0.03)  # the command gets ahead while the event loop is busy
    call.cancel()
    await until(call.cancelled)


async def test_children_end_when_the_engine_is_killed(tmp_path):
    program = (
        "import asyncio, sys\n"
        "from evolog.engine.models.model import *\n"
        "from evolog.engine.models.providers import connect\n"
        "asyncio.run(connect(sys.argv[1], ModelOptions()).complete(Request('', '')))"
    )
    name = "command:sh -c " + shlex.quote(lingering(tmp_path / "pid") + "; wait")
    with subprocess.Popen([sys.executable, "-c", program, name]) as engine:
        try:
            child = await pid_in(tmp_path / "pid")
            assert not is_gone(child)
        finally:
            engine.kill()
    await until(lambda: is_gone(child))

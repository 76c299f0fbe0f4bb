"""The contract: jobs that pass a limit get the right status, and leave nothing behind."""

import asyncio
import time
from pathlib import Path

import pytest

from evolog.sandbox import Command, Job, Limits
from support.sandboxes import DAEMON, call, marker, processes_with, until, value


async def test_a_job_that_ignores_signals_times_out_with_its_children(sandbox):
    name = marker()
    body = "signal.signal(signal.SIGTERM, signal.SIG_IGN)" + DAEMON + "while True: pass"
    result = await sandbox.run(call(body, name, limits=Limits(seconds=0.3)))
    assert (result.status, result.error, result.exit_code) == ("timeout", "passed the time limit of 0.3 s", None)
    assert not processes_with(name)
    assert await value(sandbox, "return 1") == 1


async def test_the_time_limit_holds_while_the_event_loop_is_blocked(sandbox):
    job = Job(Command(["sh", "-c", "sleep 0.3; echo survived"]), limits=Limits(seconds=0.05))
    running = asyncio.create_task(sandbox.run(job))
    await asyncio.sleep(0)
    time.sleep(0.4)
    result = await running
    assert (result.status, result.stdout) == ("timeout", "")


async def test_a_daemon_dies_when_its_job_returns(sandbox):
    name = marker()
    await value(sandbox, DAEMON, name)
    assert not processes_with(name)


async def test_cancelling_kills_the_job(sandbox):
    name = marker()
    running = asyncio.create_task(sandbox.run(call(DAEMON + "time.sleep(600)", name)))
    await until(lambda: processes_with(name))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not processes_with(name)


@pytest.mark.parametrize(
    "body",
    [
        "data = b'x' * (90 << 20)",
        "for _ in range(4):\n  if not os.fork(): data = b'x' * (25 << 20); break\ntime.sleep(60)",
        "bytearray(1 << 60)",
    ],
)
async def test_exhausting_memory(sandbox, body):
    assert (await sandbox.run(call(body, limits=Limits(memory_mb=80)))).status == "out_of_memory"


async def test_reserved_and_shared_memory_is_not_held_against_a_job(sandbox):
    body = """
        import mmap
        reserved = mmap.mmap(-1, 64 << 30, mmap.MAP_PRIVATE, 0)
        for _ in range(8):
            if not os.fork(): break
        time.sleep(0.1)
    """
    await value(sandbox, body, limits=Limits(memory_mb=100))


async def test_a_flood_of_output_keeps_its_head_and_tail(sandbox):
    job = Job(Command(["sh", "-c", "seq 200000 >&2; seq 1000"], stdout_kb=4), limits=Limits(output_kb=1))
    result = await sandbox.run(job)
    whole = "".join(f"{n}\n" for n in range(1, 200001))
    assert result.stderr == f"{whole[:512]}\n[... {len(whole) - 1024} bytes left out ...]\n{whole[-512:]}"
    assert result.stdout.endswith("999\n1000\n")
    assert (result.status, result.stderr_truncated, result.stdout_truncated) == ("ok", True, False)


async def test_endless_output_does_not_hold_off_the_time_limit(sandbox):
    assert (await sandbox.run(Job(Command(["yes"]), limits=Limits(seconds=0.1)))).status == "timeout"


@pytest.mark.parametrize(
    "body",
    [
        "open('big', 'wb').write(bytes(9 << 20))",
        "for n in range(9): open(str(n), 'wb').write(bytes(1 << 19))",
        "for n in range(900): open(str(n), 'w')",
        "import ctypes\nfor _ in range(9): os.write(ctypes.CDLL(None).memfd_create(b'm', 0), bytes(1 << 19))\n"
        "time.sleep(60)",
        "os.execvp('dd', ['dd', 'if=/dev/zero', 'of=big', 'bs=1M', 'count=9'])",
    ],
)
async def test_filling_the_disk(sandbox, body):
    result = await sandbox.run(call(body, limits=Limits(disk_mb=1)))
    assert (result.status, result.error) == ("crashed", "passed the disk limit of 1 MB")


async def test_what_a_job_is_given_does_not_count_against_its_disk(sandbox):
    big = bytes(3 << 20)
    job = Job(Command(["sleep", "0.05"], big), files={"big": big}, limits=Limits(disk_mb=1))
    assert (await sandbox.run(job)).status == "ok"


async def test_hundreds_of_children(sandbox):
    name = marker()
    script = "for n in $(seq 300); do (sleep 600; :) & done"
    result = await sandbox.run(Job(Command(["sh", "-c", script, name]), limits=Limits(processes=20)))
    assert (result.status, result.error) == ("crashed", "passed the limit of 20 processes")
    assert not processes_with(name)


async def test_a_locked_and_deeply_nested_scratch_folder_is_removed(sandbox):
    body = """
        print(os.getcwd(), end="")
        os.mkdir("locked", 0o300); open("locked/file", "w")
        for _ in range(40): os.mkdir("d" * 200); os.chdir("d" * 200)
    """
    result = await sandbox.run(call(body))
    assert result.stdout.startswith("/")
    assert not Path(result.stdout).exists()

"""A job is charged for its own time, and not for the machine's troubles."""

import asyncio
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from evolog.sandbox import Command, Job, Limits
from evolog.sandbox.inside.clock import Clock
from support.sandboxes import BACKENDS, call, marker, processes_with, until

each_backend = pytest.mark.parametrize("sandbox", BACKENDS, indirect=True)
CORE = max(os.sched_getaffinity(0))


@each_backend
async def test_a_suspension_is_not_counted(sandbox):
    name = marker()
    script = "import time\nfor _ in range(8): time.sleep(0.05)"
    running = asyncio.create_task(sandbox.run(Job(Command(["python", "-Sc", script, name]), limits=Limits(seconds=1))))
    (pid,) = await until(lambda: processes_with(name))
    family = [pid, int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])]
    await asyncio.sleep(0.05)
    for each in family:
        os.kill(each, signal.SIGSTOP)
    await asyncio.sleep(1.2)
    for each in family:
        os.kill(each, signal.SIGCONT)
    result = await running
    assert (result.status, result.contended) == ("ok", True)
    assert result.seconds < 1 < result.waited_seconds


def test_a_suspension_while_the_keeper_looks_at_the_job_is_not_counted():
    clock = Clock(1, os.getpid())
    time.sleep(0.3)
    clock.sample([os.getpid()])
    assert clock.waited > 0.25 and clock.remaining(0.2) > 0


@each_backend
async def test_time_lost_to_other_work_is_not_counted(sandbox):
    body = "end = time.process_time() + 0.2\nwhile time.process_time() < end: pass\nreturn os.sched_getaffinity(0)"
    with ExitStack() as stack:
        for _ in range(3):
            # In sessions of their own, as the job is, or the kernel would give all three one share.
            rival = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True))
            stack.callback(rival.kill)
            os.sched_setaffinity(rival.pid, [CORE])
        result = await sandbox.run(call(body, cores=[CORE], limits=Limits(seconds=0.5)))
    assert (result.value, result.contended) == ([CORE], True)
    assert 0.2 <= result.seconds < 0.5


@each_backend
async def test_a_job_whose_processes_compete_with_each_other_still_times_out(sandbox):
    body = "os.fork(); os.fork(); os.fork()\nwhile True: pass"
    result = await sandbox.run(call(body, cores=[CORE], limits=Limits(seconds=0.3)))
    assert result.status == "timeout"
    assert result.cpu_seconds < 0.9


@each_backend
async def test_a_timed_command_is_measured_without_the_warm_parent(sandbox):
    plain, timed = [await sandbox.run(Job(Command(["sh", "-c", "cat; exit 3"], b"in", timed=t))) for t in (False, True)]
    assert (timed.stdout, timed.exit_code) == ("in", 3)
    assert timed.peak_memory_mb < 8 < plain.peak_memory_mb
    missing = await sandbox.run(Job(Command(["no-such-tool"], timed=True)))
    assert missing.error == "cannot run no-such-tool: No such file or directory"

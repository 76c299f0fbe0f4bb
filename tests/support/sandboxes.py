"""Shared by the sandbox's tests."""

import asyncio
import os
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import pytest

from evolog.sandbox import Call, Job, Sandbox, SandboxError
from evolog.sandbox.inside import landlock

# Each back end, also as it behaves on older kernels: (back end, the highest Landlock ABI to use).
VARIANTS = {
    "bubblewrap": ("bubblewrap", 99),
    "bubblewrap-without-landlock": ("bubblewrap", 0),
    "landlock": ("landlock", 99),
    "landlock-abi-1": ("landlock", 1),
}
BACKENDS = ["bubblewrap", "landlock"]


async def started(variant, **options):
    """A running sandbox. Skips the test if this machine lacks the back end, and fails if it is merely broken."""
    backend, highest = VARIANTS.get(variant, (variant, 99))
    sandbox = Sandbox(backend, **options)
    abi = min(landlock.abi(), highest)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(landlock, "abi", lambda: abi)
        try:
            await sandbox.start()
        except SandboxError as error:
            if any(sign in str(error) for sign in ("bwrap is not installed", "bwrap: ", "has no Landlock")):
                pytest.skip(str(error))
            raise
    return sandbox


def call(body, *args, files=(), **options):
    """A job that runs `body` as a function of `args`."""
    source = "import os, signal, socket, subprocess, sys, time\ndef main(*args):\n"
    source += textwrap.indent(textwrap.dedent(body), "    ")
    return Job(Call("job.py", "main", args), files={"job.py": source.encode(), **dict(files)}, **options)


async def value(sandbox, body, *args, **options):
    result = await sandbox.run(call(body, *args, **options))
    assert result.status == "ok", (result.error, result.stderr)
    return result.value


async def allowed(sandbox, statements, *args, **options):
    """Those of the statements that raise no OSError in a job."""
    body = """
        done = []
        for statement in args[-1]:
            try:
                exec(statement, globals(), {"args": args})
                done.append(statement)
            except OSError:
                pass
        return done
    """
    return await value(sandbox, body, *args, statements, **options)


def marker():
    return f"evolog-test-{os.urandom(6).hex()}"


def processes_with(text, file="cmdline"):
    """The live processes whose command line (or environment) holds `text`."""
    found = []
    for path in Path("/proc").glob(f"[0-9]*/{file}"):
        with suppress(OSError):
            if text.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


async def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)
    return found


# Leaves a process, named by args[0], that has left the job's session and lost its parent.
DAEMON = """
subprocess.run(["sh", "-c", 'sh -c "sleep 600; :" "$0" &', args[0]], start_new_session=True)
"""

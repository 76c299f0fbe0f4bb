"""What a keeper's fork does to become a job."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # without the enums, which cost a fork 0.3 ms
import json
import os
import resource
import socket
from contextlib import suppress
from typing import Any, NoReturn

from . import call, kernel, wire
from .isolation import Unconfined

CONFINED = b"."


def become_job(
    isolation: Unconfined,
    order: dict[str, Any],
    folder: str,
    payload: int,
    streams: list[int],
    keeper: socket.socket,
    fd_bound: int,
) -> NoReturn:
    """Failures up to `CONFINED` go to the keeper, on a channel that is closed before the job can forge one."""
    try:
        try:
            _detach(order)
            os.chdir(folder)
            job = _unpack(payload)
            os.environ.update({"HOME": folder, "TMPDIR": folder, "EVOLOG_SCRATCH": folder, **job["env"]})
            wire.send(keeper, isolation.confine(folder, order), CONFINED)
        except Exception as error:
            wire.send(keeper, message=f"cannot set the job up: {error}".encode(errors="replace"))
            raise
        for target, fd in enumerate(streams):
            os.dup2(fd, target)
        os.set_inheritable(wire.VALUE_FD, False)
        os.closerange(wire.VALUE_FD + 1, fd_bound + len(order["read"]))
        if "argv" in job:
            _execute(job["argv"], job["is_judge"])
        call.run(job)
    finally:
        os._exit(1)


def _detach(order: dict[str, Any]) -> None:
    os.setsid()
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(ValueError):  # the user's own limit is lower still
        resource.setrlimit(resource.RLIMIT_FSIZE, (order["disk_cap"], order["disk_cap"]))


def _unpack(payload: int) -> dict[str, Any]:
    """Write the job's files to the working directory, and return the rest of its description."""
    data = wire.read_all(payload)
    start = data.index(b"\n") + 1
    job: dict[str, Any] = json.loads(data[:start])
    # Links come last, so that nothing is written through one while this process is still unconfined.
    for name, *_ in job["files"] + job["links"]:
        if "/" in name:
            os.makedirs(os.path.dirname(name), exist_ok=True)
    for name, size, mode in job["files"]:
        fd = os.open(name, os.O_WRONLY | os.O_CREAT, mode)
        wire.write_all(fd, data[start : start + size])
        os.close(fd)
        start += size
    for name, target in job["links"]:
        os.symlink(target, name)
    return job


def _execute(argv: list[str], is_judge: bool) -> NoReturn:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if not is_judge:  # a judge must live to give its verdict when the other side has hung up
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        call.reply({"error": f"cannot run {argv[0]}: {error.strerror}"})
        os._exit(127)

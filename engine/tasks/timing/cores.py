"""Keep other evaluations off the cores while one is timed, even those of another run or cluster worker."""

import asyncio
import fcntl
import hashlib
import os
import platform
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO

from ....paths import state_folder

POLL_SECONDS = 0.02


@asynccontextmanager
async def hold_cores(alone: bool) -> AsyncIterator[None]:
    """Many may build and test at once. One who waits to be alone holds the turnstile, and so gets its turn."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    name = hashlib.sha256(f"{platform.node()} {cores}".encode()).hexdigest()[:16]
    (folder := state_folder() / "cores").mkdir(parents=True, exist_ok=True)
    with (folder / name).open("a+b") as lock:
        with (folder / f"{name}.turnstile").open("a+b") as turnstile:
            await _acquire(turnstile, fcntl.LOCK_EX)
            await _acquire(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


async def _acquire(file: IO[bytes], mode: int) -> None:
    """By polling, since a thread that waits in `flock` could not be cancelled."""
    while True:
        try:
            return fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.sleep(POLL_SECONDS)

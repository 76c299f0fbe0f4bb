"""File locks beside the log. The kernel frees them when their process dies."""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import WrongLog
from .permissions import copy_permissions, side_file
from .texts import text_id

SILENT_WAIT = 2.0
"""Seconds after which a writer says which process it is waiting for."""
_RUN_LOCK_TIMEOUT = 0.5
"""Readers hold a run's lock for an instant, to see whether it has an engine."""


class RunBusy(WrongLog):
    pass


class WriteLock:
    """Makes writes and checkpoints take turns. SQLite before 3.51.3 can lose commits when they overlap."""

    def __init__(self, log: Path) -> None:
        self._log, self._file = log, _open(log, "write")

    def __enter__(self) -> None:
        if not _try_lock(self._file, fcntl.LOCK_EX):
            warning = threading.Timer(SILENT_WAIT, warn_of_wait, (self._log, Path(self._file.name)))
            warning.start()
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX)
            finally:
                warning.cancel()

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()


@contextmanager
def hold_run(log: Path, run: str) -> Iterator[None]:
    """Be the run's one engine."""
    with _open(log, text_id(run)) as file:
        deadline = time.monotonic() + _RUN_LOCK_TIMEOUT
        while not _try_lock(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise RunBusy(f"Run '{run}' is being run by {_holder(Path(file.name))}. Watch it, or stop it first.")
            time.sleep(0.01)
        yield


def is_held(log: Path, run: str) -> bool:
    try:
        with (side_file(log, "locks") / text_id(run)).open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except (FileNotFoundError, PermissionError):
        return False


def warn_of_wait(log: Path, *locked: Path) -> None:
    logging.getLogger("evolog").warning(f"Waiting to write to {log}, which is locked by {_holder(*locked)}.")


def _holder(*locked: Path) -> str:
    """The process that has a write lock on one of those files. One in another container cannot be seen."""
    with suppress(OSError):
        inodes = {f":{path.stat().st_ino}" for path in locked if path.exists()}
        for line in Path("/proc/locks").read_text().splitlines():
            _, kind, *_, access, pid, file, _, _ = line.split()
            if kind != "->" and access == "WRITE" and file.endswith(tuple(inodes)) and pid != str(os.getpid()):
                name, _, state = (
                    Path(f"/proc/{pid}/stat").read_text(errors="replace").partition("(")[2].rpartition(") ")
                )
                suspended = f", suspended: `kill -CONT {pid}` wakes it" if state.startswith("T") else ""
                return f"process {pid} ({name!r}{suspended})"
    return "another process"


def _open(log: Path, name: str) -> BinaryIO:
    folder = side_file(log, "locks")
    folder.mkdir(0o700, exist_ok=True)
    copy_permissions(log, folder)
    file = (folder / name).open("ab")
    copy_permissions(log, folder / name)
    return file


def _try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

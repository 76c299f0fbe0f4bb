"""File locks beside the log. The kernel frees them when their process dies."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import WrongLog
from .texts import text_id

_GLANCE = 0.5
"""Seconds to keep trying a run's lock, since readers hold it for an instant to see if an engine lives."""


def _folder(log: Path) -> Path:
    return log.with_name(log.name + "-locks")


def _open(log: Path, name: str) -> BinaryIO:
    _folder(log).mkdir(exist_ok=True)
    return (_folder(log) / name).open("ab")


class WriteLock:
    """Makes writes and checkpoints take turns. SQLite before 3.51.3 can lose commits when they overlap."""

    def __init__(self, log: Path) -> None:
        self._file = _open(log, "write")

    def __enter__(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        self._file.close()


@contextmanager
def hold_run(log: Path, run: str) -> Iterator[None]:
    """Be the run's one engine."""
    with _open(log, text_id(run)) as file:
        give_up = time.monotonic() + _GLANCE
        while not _try_lock(file, fcntl.LOCK_EX):
            if time.monotonic() > give_up:
                raise RunBusy(f"Run '{run}' is being run by another process. Watch it, or stop it first.")
            time.sleep(0.01)
        yield


def is_held(log: Path, run: str) -> bool:
    try:
        with (_folder(log) / text_id(run)).open("rb") as file:
            return not _try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


class RunBusy(WrongLog):
    pass


def _try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

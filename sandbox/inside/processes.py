"""Finding, measuring and killing this process's descendants.

A keeper is a subreaper with one job, so its descendants are exactly that job, whatever detaches itself.
"""

from __future__ import annotations

import errno
import os
import signal
import stat
from contextlib import suppress
from typing import Collection, NamedTuple

from . import syscalls
from .kernel import call

_KCMP_VM = 1
_PAGE = os.sysconf("SC_PAGE_SIZE")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    threads: int
    resident: int


def _read(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()
        state, parent, group, threads, pages = fields[0], *(int(fields[i]) for i in (1, 2, 17, 21))
        if state == b"Z" and threads > 1:  # the main thread has left, and shows no memory
            with open(f"{_folder(pid)}/statm", "rb") as sizes:
                pages = int(sizes.read().split()[1])
    except (OSError, IndexError):
        return None
    return Process(pid, parent, group, threads, pages * _PAGE)


def _folder(pid: int) -> str:
    """The /proc folder of one of a process's threads: not the first, which may have left, if it has more."""
    return f"/proc/{pid}/task/{os.listdir(f'/proc/{pid}/task')[-1]}"


def is_descendant(pid: int) -> bool:
    process = _read(pid)
    if process is None:
        raise OSError(errno.ESRCH, "no such process")
    while process and process.parent != os.getpid():
        process = _read(process.parent)
    return process is not None


class Family:
    """Remembers which processes are strangers, so that a check is cheap on a busy machine."""

    def __init__(self, spare: Collection[int] = ()) -> None:
        self._strangers = {0, os.getpid(), *spare}

    def members(self) -> list[Process]:
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} if os.path.isdir("/proc") else set()
        self._strangers &= pids | {0}
        children: dict[int, list[Process]] = {}
        for process in filter(None, map(_read, pids - self._strangers)):
            children.setdefault(process.parent, []).append(process)
        members = children.pop(os.getpid(), [])
        for member in members:
            members += children.pop(member.pid, [])
        # A process whose parent vanished during the check is neither, and is read again next time.
        strangers = list(self._strangers)
        for pid in strangers:
            strangers += [child.pid for child in children.pop(pid, [])]
        self._strangers = set(strangers)
        return members


def kill(members: list[Process]) -> None:
    """Kill these by group as well, since a signal to a group cannot be outrun by forking."""
    for target in {-member.group for member in members} - {0, -os.getpgrp()} | {m.pid for m in members}:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)


def together_exceed(members: list[Process], limit: int) -> bool:
    """Whether their memory passes `limit`, counting once each page that they share."""
    if sum(member.resident for member in members) <= limit:
        return False
    return sum(_proportional_size(member) for member in members if not _borrows_memory(member)) > limit


def _borrows_memory(process: Process) -> bool:
    """Between vfork and exec, a child runs in its parent's memory and reports all of it as its own."""
    with suppress(OSError):
        return call("syscall", syscalls.numbers()["kcmp"], process.pid, process.parent, _KCMP_VM, 0, 0) == 0
    return False


def _proportional_size(process: Process) -> int:
    try:
        with open(f"{_folder(process.pid)}/smaps_rollup", "rb") as file:
            return sum(int(line.split()[1]) << 10 for line in file if line.startswith(b"Pss:"))
    except PermissionError:
        return process.resident
    except (OSError, IndexError):
        return 0


def unnamed_file_bytes(members: list[Process], stdin: os.stat_result) -> int:
    """The space in deleted and anonymous files that these hold open, which shows in no folder."""
    sizes = {}
    for member in members:
        with suppress(OSError, IndexError), os.scandir(f"{_folder(member.pid)}/fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    info = entry.stat()
                    if stat.S_ISREG(info.st_mode) and not info.st_nlink:
                        given = stdin.st_blocks if os.path.samestat(info, stdin) else 0
                        sizes[info.st_dev, info.st_ino] = (info.st_blocks - given) * 512
    return sum(sizes.values())

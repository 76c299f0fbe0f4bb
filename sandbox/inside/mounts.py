"""Namespaces within bubblewrap's own: processes and network for each keeper, mounts for each job."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import Iterator

from .kernel import call
from .landlock import within
from .scratch import BLOCK

SCRATCH = "/.scratch"
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

_NEW_MOUNTS, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x20000000, 0x40000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 4, 8, 32, 4096, 16384
_PLAIN = _NO_SUID | _NO_DEVICES


def _mount(source: str, target: str, flags: int, kind: bytes | None = None, options: str = "") -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind, flags, options.encode())


def fork_as_init() -> int:
    """Fork the first process of a new PID namespace. Its job cannot signal it, and dies with it."""
    own = os.open("/proc/self/ns/pid", os.O_RDONLY)
    call("unshare", _NEW_PIDS)
    pid = os.fork()
    if pid:
        call("setns", own, _NEW_PIDS)
    os.close(own)
    return pid


class KeeperMounts:
    def __init__(self, network: bool, gpus: list[str]) -> None:
        call("unshare", _NEW_MOUNTS | (0 if network else _NEW_NETWORK))
        _mount("proc", "/proc", _READ_ONLY | _PLAIN | _NO_EXEC, b"proc")
        for device in (*DEVICES, *gpus):  # still usable, but root cannot change their modes
            _mount("", device, _REMOUNT | _BIND | _READ_ONLY | _NO_SUID | _NO_EXEC)
        self._between_jobs = os.open("/proc/self/ns/mnt", os.O_RDONLY)

    @contextmanager
    def for_job(self, disk: int, private: list[str], granted: list[str]) -> Iterator[None]:
        """A scratch folder in memory, with the private paths covered. All of it ends with the namespace."""
        call("unshare", _NEW_MOUNTS)
        try:
            _mount("tmpfs", SCRATCH, _PLAIN, b"tmpfs", f"size={disk},nr_inodes={disk // BLOCK},mode=700")
            _mount(SCRATCH, "/dev/shm", _BIND)
            for path in sorted(private):
                if path not in granted and os.path.exists(path):
                    _cover(path, [shown for shown in granted if within(shown, path)])
            yield
        finally:
            call("setns", self._between_jobs, _NEW_MOUNTS)


def _cover(path: str, shown: list[str]) -> None:
    """Hide a path, all but the paths within it that are `shown`."""
    if not os.path.isdir(path):
        _mount("/dev/null", path, _BIND)
        _mount("", path, _REMOUNT | _BIND | _READ_ONLY | _PLAIN | _NO_EXEC)  # so opening it fails
        return
    held = [(target, os.open(target, os.O_PATH)) for target in sorted(shown)]
    _mount("tmpfs", path, _PLAIN, b"tmpfs", "mode=755")
    for target, fd in held:
        source = f"/proc/self/fd/{fd}"
        os.makedirs(target if os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
        if not os.path.exists(target):
            os.mknod(target)
        _mount(source, target, _BIND | _RECURSIVE)
        os.close(fd)
    _mount("", path, _REMOUNT | _BIND | _READ_ONLY | _PLAIN)

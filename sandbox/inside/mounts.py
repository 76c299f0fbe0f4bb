"""Namespaces within bubblewrap's own: processes and network for each keeper, mounts for each job."""

from __future__ import annotations

import fcntl
import os
import socket
import struct
from contextlib import contextmanager
from typing import Iterator

from .kernel import call
from .landlock import within
from .scratch import BLOCK

SCRATCH, COPIES = "/.scratch", "/.copies"
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

_NEW_MOUNTS, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x20000000, 0x40000000
_PER_JOB = {_NEW_MOUNTS: "mnt", _NEW_NETWORK: "net"}
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 4, 8, 32, 4096, 16384
_PLAIN = _NO_SUID | _NO_DEVICES
_SET_INTERFACE_FLAGS, _LOOPBACK_UP = 0x8914, struct.pack("16sH22x", b"lo", 1)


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
        self._own = {kind: os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for kind, name in _PER_JOB.items()}

    @contextmanager
    def for_job(self, disk: int, loopback: bool) -> Iterator[str]:
        """A folder in memory, and perhaps a network of the job's own. All ends with the namespaces."""
        kinds = list(_PER_JOB) if loopback else [_NEW_MOUNTS]
        call("unshare", sum(kinds))
        _mount("tmpfs", SCRATCH, _PLAIN, b"tmpfs", f"size={disk},nr_inodes={disk // BLOCK},mode=700")
        fd = os.open(SCRATCH, os.O_PATH)
        try:
            memory = f"/proc/self/fd/{fd}"
            for name in ("home", "shm", "tmp"):
                os.mkdir(f"{memory}/{name}", 0o700)
            _mount(f"{memory}/home", SCRATCH, _BIND)
            _mount(f"{memory}/shm", "/dev/shm", _BIND)
            if loopback:
                with socket.socket() as handle:
                    fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, _LOOPBACK_UP)
            yield memory
        finally:
            os.close(fd)
            for kind in kinds:
                call("setns", self._own[kind], kind)


def hide(private: list[str], granted: list[str], mount_point: str) -> None:
    for path in sorted(private):
        if path in granted or not os.path.exists(path):
            continue
        if not os.path.isdir(path):
            _mount("/dev/null", path, _BIND)
            _mount("", path, _REMOUNT | _BIND | _READ_ONLY | _PLAIN | _NO_EXEC)  # so opening it fails
            continue
        shown = {target: os.open(target, os.O_PATH) for target in sorted(granted) if within(target, path)}
        _mount("tmpfs", path, _PLAIN, b"tmpfs", "mode=755")
        for target, fd in shown.items():
            _show(fd, target)
        if within(mount_point, path):
            os.makedirs(mount_point, exist_ok=True)
        _mount("", path, _REMOUNT | _BIND | _READ_ONLY | _PLAIN)


def mount_over(source: str, root: str, readable: list[str]) -> None:
    """Mount a folder at `root`. What was readable there and it lacks, or only links to, stays in sight."""
    shown = {}
    for path in readable:
        step = ""
        for part in path[len(root) + 1 :].split("/") if path.startswith(root + "/") else ():
            step += "/" + part
            is_link = os.path.islink(source + step)
            if is_link and os.readlink(source + step) != root + step:
                break
            if is_link or not os.path.exists(source + step):
                if step not in shown and os.path.exists(root + step):
                    shown[step] = os.open(root + step, os.O_PATH)
                break
    _mount(source, root, _BIND)
    for step, fd in shown.items():
        if os.path.islink(root + step):
            os.unlink(root + step)
        _show(fd, root + step)


def _show(fd: int, target: str) -> None:
    source = f"/proc/self/fd/{fd}"
    os.makedirs(target if os.path.isdir(source) else os.path.dirname(target), exist_ok=True)
    if not os.path.exists(target):
        os.mknod(target)
    _mount(source, target, _BIND | _RECURSIVE)
    os.close(fd)

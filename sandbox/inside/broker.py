"""The keeper's answers to the system calls that a filter cannot judge by itself.

A linker must chmod its output and an evaluator must kill its children, but neither may reach outside.
Another thread can change a path once the keeper has read it. So the keeper either makes the call itself,
or lets through a call that is safe whatever its path.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import socket
import stat
import struct
from contextlib import contextmanager, suppress
from typing import Iterator

from . import processes, syscalls
from .landlock import within
from .workspace import Workspace

_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103  # SECCOMP_IOCTL_NOTIF_*
_REQUEST, _RESPONSE, _NEW_FD = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_CONTINUE = _REPLACE_FD = 1
_AT_FDCWD = -100
_PATH_MAX = 4096
_SHARED_MEMORY = re.compile(r"/dev/shm/+([^/]+)")
_THREAD_NAME = re.compile(r"/proc/(self|\d+)/task/\d+/comm")


class _Request:
    def __init__(self, listener: int) -> None:
        data = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _RECEIVE, data)
        self.listener = listener
        self.ticket, self.pid, _, self.number, _, _, *self.args = _REQUEST.unpack(data)

    def read(self, address: int, size: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)

    def path(self, address: int) -> str:
        return os.fsdecode(self.read(address, _PATH_MAX).partition(b"\0")[0])

    def give(self, fd: int, flags: int, replacing: int | None = None) -> int:
        """Hand the caller a descriptor, with these flags. Returns the number that it has there."""
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        how = 0 if replacing is None else _REPLACE_FD
        request = _NEW_FD.pack(self.ticket, how, fd, replacing or 0, flags & os.O_CLOEXEC)
        return int(fcntl.ioctl(self.listener, _ADD_FD, bytearray(request)))


class Broker:
    """Each handler returns the call's result, or None to let the kernel carry on with it."""

    def __init__(self, space: Workspace, own_shared_memory: bool) -> None:
        self._space, self._redirects = space, not own_shared_memory

    def answer(self, listener: int) -> None:
        with suppress(FileNotFoundError, InterruptedError):  # the caller was interrupted or has died
            request, result, error = _Request(listener), None, 0
            try:
                result = self._handle(request)
            except OSError as failure:
                result, error = 0, failure.errno or errno.EPERM
            except (OverflowError, ValueError):
                result, error = 0, errno.EFAULT
            flags = _CONTINUE if result is None else 0
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(request.ticket, result or 0, -error, flags))

    def _handle(self, request: _Request) -> int | None:
        name, args = syscalls.names()[request.number], request.args
        if "chmod" in name:
            return self._chmod(name, request)
        if name in ("open", "openat"):
            return self._open(request, *args[name == "openat" :][:3])
        if name in ("link", "linkat"):
            return self._link(request, *(args[1:4:2] if name == "linkat" else args[:2]))
        if name in ("unlink", "unlinkat"):
            return self._unlink(request, args[name == "unlinkat"])
        if name == "socket":
            return self._socket(request)
        if name == "connect":
            return self._connect(request)
        if not _aims_within_job(name, args):
            raise OSError(errno.EPERM, "outside the job")
        return None  # safe, as the target is in a register

    def _shared_memory(self, request: _Request, address: int) -> str | None:
        """Without mounts there is no private /dev/shm, so its files are kept in the scratch folder."""
        with suppress(OSError):
            match = _SHARED_MEMORY.fullmatch(request.path(address)) if self._redirects else None
            if match:
                return f"{self._space.scratch}/.shm-{match[1]}"
        return None

    def _open(self, request: _Request, address: int, flags: int, mode: int) -> int | None:
        path = self._shared_memory(request, address)
        if path:
            kept = flags & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC)
            fd = os.open(path, kept | os.O_NOFOLLOW | os.O_NONBLOCK, mode & 0o777)
        elif flags & os.O_TRUNC and _THREAD_NAME.fullmatch(request.path(address)):
            fd = os.open(os.devnull, os.O_WRONLY)  # CUDA fails unless it can name its threads
        else:
            return None
        try:
            return request.give(fd, flags)
        finally:
            os.close(fd)

    def _link(self, request: _Request, old: int, new: int) -> int | None:
        source, target = self._shared_memory(request, old), self._shared_memory(request, new)
        if source and target:  # as sem_open does
            os.link(source, target, follow_symlinks=False)
            return 0
        if self._space.copy:
            self._space.copy.distrust_events()
        return None

    def _unlink(self, request: _Request, address: int) -> int | None:
        path = self._shared_memory(request, address)
        if path is None:
            return None
        os.unlink(path)
        return 0

    def _chmod(self, name: str, request: _Request) -> int:
        args = request.args
        if name == "fchmod":
            folder, path, mode = _AT_FDCWD, f"/proc/self/fd/{_signed(args[0])}", args[1]
        else:
            folder, address, mode = args[:3] if name == "fchmodat" else (_AT_FDCWD, *args[:2])
            path = request.path(address)
        with self._own_file(request, path, _signed(folder)) as held:
            os.chmod(held, mode & 0o777 | (0o700 if stat.S_ISDIR(os.stat(held).st_mode) else 0))  # to see inside
        return 0

    def _socket(self, request: _Request) -> int:
        """A TCP socket comes connected to the job's server, and so can neither listen nor go elsewhere."""
        assert self._space.server
        with socket.create_connection(self._space.server, timeout=1) as connection:
            return request.give(connection.fileno(), request.args[1])

    def _connect(self, request: _Request) -> int:
        fd, address = _signed(request.args[0]), request.read(request.args[1], min(request.args[2], 128))
        family, server = int.from_bytes(address[:2], "little"), self._space.server
        if family == socket.AF_INET and server == (socket.inet_ntoa(address[4:8]), int(address[2:4].hex(), 16)):
            return 0
        path = os.fsdecode(address[2:].partition(b"\0")[0])
        if family != socket.AF_UNIX or not path:
            raise OSError(errno.ECONNREFUSED, "outside the job")
        with open(f"/proc/{request.pid}/fdinfo/{fd}") as info:
            flags = next(int(line.split()[1], 8) for line in info if line.startswith("flags:"))
        with self._own_file(request, path) as held, _connected(held) as connection:
            request.give(connection.fileno(), flags, replacing=fd)
        return 0

    @contextmanager
    def _own_file(self, request: _Request, path: str, folder: int = _AT_FDCWD) -> Iterator[str]:
        """Hold a file of the job's open, so that its path cannot change meanwhile."""
        start = f"/proc/{request.pid}/" + ("cwd" if folder == _AT_FDCWD else f"fd/{folder}")
        fd = os.open(os.path.join(start, path.replace("/proc/self/", f"/proc/{request.pid}/")), os.O_PATH)
        try:
            held = f"/proc/self/fd/{fd}"
            if not any(within(os.readlink(held), own) for own in (self._space.scratch, self._space.root)):
                raise OSError(errno.EPERM, "outside the job's folders")
            yield held
        finally:
            os.close(fd)


def _connected(path: str, kind: int = socket.SOCK_STREAM) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, kind)
    try:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 1, 0))  # for a full backlog
        connection.connect(path)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 0))
    except OSError as error:
        connection.close()
        if error.errno == errno.EPROTOTYPE and kind == socket.SOCK_STREAM:
            return _connected(path, socket.SOCK_SEQPACKET)
        raise
    return connection


def _signed(argument: int) -> int:
    return ctypes.c_int(argument).value


def _aims_within_job(name: str, args: list[int]) -> bool:
    target = _signed(args[0])
    if name == "setpriority":
        if target != os.PRIO_PROCESS:
            return False
        target = _signed(args[1])
    if target >= 0:
        return target == 0 or processes.is_descendant(target)
    if name != "kill" or target == -1:
        return False
    # A job has its own session, so a group with one of its processes has no others.
    if not any(process.group == -target for process in processes.Family().members()):
        raise OSError(errno.ESRCH, "no such group")
    return True

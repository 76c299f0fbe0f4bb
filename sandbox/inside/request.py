"""A system call that the filter has handed to the keeper, and that waits for its answer."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import contextmanager
from typing import Iterator

from .landlock import within
from .workspace import Workspace

AT_FDCWD = -100
_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103  # SECCOMP_IOCTL_NOTIF_*
_REQUEST, _RESPONSE, _NEW_FD = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_CONTINUE = _REPLACE_FD = 1
_PATH_MAX = 4096


class Request:
    def __init__(self, listener: int, space: Workspace, namespaces: bool) -> None:
        data = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _RECEIVE, data)
        self.listener, self.space, self.namespaces = listener, space, namespaces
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

    def answer(self, result: int | None, error: int = 0) -> None:
        """With no result, the kernel carries on with the call."""
        flags = _CONTINUE if result is None else 0
        fcntl.ioctl(self.listener, _SEND, _RESPONSE.pack(self.ticket, result or 0, -error, flags))

    @contextmanager
    def own_file(self, path: str, folder: int = AT_FDCWD, flags: int = 0) -> Iterator[str]:
        """Hold a file of the job's open, so that its path cannot change meanwhile."""
        start = f"/proc/{self.pid}/" + ("cwd" if folder == AT_FDCWD else f"fd/{folder}")
        fd = os.open(os.path.join(start, path.replace("/proc/self/", f"/proc/{self.pid}/")), os.O_PATH | flags)
        try:
            held = f"/proc/self/fd/{fd}"
            if self.namespaces:
                is_own = not os.statvfs(held).f_flag & os.ST_RDONLY
            else:
                is_own = any(within(os.readlink(held), own) for own in (self.space.scratch, self.space.root))
            if not is_own:
                raise OSError(errno.EPERM, "outside the job's folders")
            yield held
        finally:
            os.close(fd)


def signed(argument: int) -> int:
    return ctypes.c_int(argument).value

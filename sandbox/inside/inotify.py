"""Learning from the kernel which files a job opened or changed."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from typing import Iterator

from .kernel import call

MODIFY, ATTRIB, CLOSE_WRITE, OPEN, MOVE, CREATE, DELETE = 0x2, 0x4, 0x8, 0x20, 0xC0, 0x100, 0x200
OVERFLOW, IS_FOLDER = 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


class Inotify:
    def __init__(self, fd: int) -> None:
        self.fd = fd

    @classmethod
    def open(cls) -> Inotify | None:
        """None if this is not Linux, or if the user has all the instances that they may."""
        with suppress(OSError, AttributeError):
            return cls(call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC))
        return None

    def watch(self, path: str, mask: int) -> int:
        return call("inotify_add_watch", self.fd, os.fsencode(path), mask)

    def events(self) -> Iterator[tuple[int, int, str]]:
        """The watch, mask and name of each event so far."""
        with suppress(BlockingIOError):
            while True:
                data, start = os.read(self.fd, 1 << 16), 0
                while start < len(data):
                    watch, mask, _, size = _EVENT.unpack_from(data, start)
                    start += _EVENT.size + size
                    yield watch, mask, os.fsdecode(data[start - size : start].rstrip(b"\0"))

"""Landlock: which files a job may open, and whom it may signal or reach by a Unix socket."""

from __future__ import annotations

import os
import stat
import struct
import sys
from typing import Iterable, Iterator, Sequence, Tuple

from .kernel import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, LIST = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3

# The first ABI that governs each of these.
ABI_TRUNCATE, ABI_SCOPES, ABI_UNIX_PATHS = 3, 6, 9
_RIGHTS_SINCE = {1: _REFER - 1, 2: _REFER, ABI_TRUNCATE: _TRUNCATE, 5: _IOCTL_DEV, ABI_UNIX_PATHS: _RESOLVE_UNIX}

READ = _EXECUTE | _READ_FILE | LIST
DEVICE = _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV
OWN = sum(_RIGHTS_SINCE.values()) & ~(_MAKE_CHAR | _MAKE_BLOCK)

_RULE = struct.Struct("=Qi")

Grant = Tuple[str, int]


def abi() -> int:
    """The kernel's Landlock version, or 0 if it has none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def readable(path: str, hidden: Sequence[str]) -> Iterator[Grant]:
    """Grants to read `path` but not `hidden`. Landlock cannot subtract, so this names what is left."""
    if not any(within(secret, path) for secret in hidden):
        yield path, READ
    elif path not in hidden:
        yield path, LIST
        for entry in os.scandir(path):
            if not entry.is_symlink():
                yield from readable(entry.path, hidden)


class Rules:
    """The grants that all jobs share, opened once."""

    def __init__(self, version: int, grants: Iterable[Grant]) -> None:
        self._handled = sum(rights for since, rights in _RIGHTS_SINCE.items() if version >= since)
        scopes = _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if version >= ABI_SCOPES else 0
        self._attributes = struct.pack("QQQ", self._handled, 0, scopes)
        self._shared = [self._rule(*grant) for grant in grants if os.path.exists(grant[0])]

    def _rule(self, path: str, rights: int) -> bytes:
        fd = os.open(path, os.O_PATH)
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            rights &= _FOR_FILES
        return _RULE.pack(rights & self._handled, fd)

    def enforce(self, grants: Iterable[Grant]) -> None:
        """Confine this thread, and all that it starts, to the shared grants and these."""
        ruleset = call("syscall", _CREATE_RULESET, self._attributes, len(self._attributes), 0)
        for rule in self._shared:
            call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
        for grant in grants:
            rule = self._rule(*grant)
            call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
            os.close(_RULE.unpack(rule)[1])
        call("syscall", _RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)

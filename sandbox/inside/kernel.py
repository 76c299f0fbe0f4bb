"""The few calls into the C library that Python does not wrap."""

from __future__ import annotations

import ctypes
import os
import struct
import sys

libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38
_CAPABILITIES_V3 = struct.pack("Ii", 0x20080522, 0)


def call(function: str, *args: int | bytes | None) -> int:
    """Call a C function, and raise OSError if it fails."""
    result: int = getattr(libc, function)(*[ctypes.c_long(a) if isinstance(a, int) else a for a in args])
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        call("prctl", option, value, 0, 0, 0)


def drop_privileges() -> None:
    """Give up every capability for good: with no_new_privs, not even root's exec brings one back."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    call("capset", _CAPABILITIES_V3, bytes(24))

"""The keeper's answers to the system calls that a filter cannot judge by itself.

A linker must chmod its output and an evaluator must kill its children, but neither may reach outside.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import struct
from contextlib import suppress

from . import processes, syscalls
from .landlock import within

_RECEIVE, _SEND = 0xC0502100, 0xC0182101  # SECCOMP_IOCTL_NOTIF_RECV and _SEND
_REQUEST, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_CONTINUE = 1
_AT_FDCWD = -100
_PATH_MAX = 4096


def answer(listener: int, scratch: str) -> None:
    """Judge one waiting call."""
    with suppress(FileNotFoundError, InterruptedError):  # the caller was interrupted or has died
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _RECEIVE, request)
        ticket, pid, _, number, _, _, *args = _REQUEST.unpack(request)
        name = next(name for name, known in syscalls.numbers().items() if known == number)
        error = flags = 0
        try:
            if "chmod" in name:
                _chmod(name, pid, args, scratch)
            elif _aims_within_job(name, args):
                flags = _CONTINUE  # safe, as the target is in a register and cannot be swapped
            else:
                error = errno.EPERM
        except OSError as failure:
            error = failure.errno or errno.EPERM
        except (OverflowError, ValueError):
            error = errno.EFAULT
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(ticket, 0, -error, flags))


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


def _chmod(name: str, pid: int, args: list[int], scratch: str) -> None:
    """Do the call in the job's place, on a file held open, so that the path cannot change meanwhile."""
    if name == "fchmod":
        path, mode = f"/proc/{pid}/fd/{_signed(args[0])}", args[1]
    else:
        folder, address, mode = args[:3] if name == "fchmodat" else (_AT_FDCWD, *args[:2])
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            given = os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0])
        start = "cwd" if _signed(folder) == _AT_FDCWD else f"fd/{_signed(folder)}"
        path = os.path.join(f"/proc/{pid}/{start}", given.replace("/proc/self/", f"/proc/{pid}/"))
    fd = os.open(path, os.O_PATH)
    try:
        held = f"/proc/self/fd/{fd}"
        if not within(os.readlink(held), scratch):
            raise OSError(errno.EPERM, "outside the scratch folder")
        os.chmod(held, mode & 0o777 | (0o700 if os.path.isdir(held) else 0))  # the keeper must see inside
    finally:
        os.close(fd)

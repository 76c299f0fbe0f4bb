"""The keeper's answers to the system calls that a filter cannot judge by itself.

A linker must chmod its output and an evaluator must kill its children, but neither may reach outside.
Another thread can change a path once the keeper has read it. So the keeper either makes the call itself,
or lets through a call that is safe whatever its path.
"""

from __future__ import annotations

import errno
import os
import re
import stat
from contextlib import ExitStack, suppress

from . import kernel, processes, sockets, syscalls
from .request import AT_FDCWD, Request, signed

_FOLLOW = 0x400  # AT_SYMLINK_FOLLOW
_SHARED_MEMORY = re.compile(r"/dev/shm/+([^/]+)")
_THREAD_NAME = re.compile(r"/proc/(self|\d+)/task/\d+/comm")


def answer(request: Request, network: bool) -> None:
    try:
        result = _handle(request, network)
    except OSError as error:
        request.answer(0, error.errno or errno.EPERM)
    except (OverflowError, ValueError):
        request.answer(0, errno.EFAULT)
    else:
        request.answer(result)


def _handle(request: Request, network: bool) -> int | None:
    """The call's result, or None to let it through."""
    name, args = syscalls.names()[request.number], request.args
    if "chmod" in name:
        return _chmod(request, name)
    if name in ("open", "openat"):
        return _open(request, *args[name == "openat" :][:3])
    if name in ("link", "linkat"):
        return _link(request, *(args[:4] if name == "linkat" else (AT_FDCWD, args[0], AT_FDCWD, args[1])))
    if name in ("unlink", "unlinkat"):
        return _unlink(request, args[name == "unlinkat"])
    if name == "socket":
        return sockets.make(request)
    if name == "bind":
        return sockets.bind(request)
    if name == "connect":
        return sockets.connect(request, network)
    if not _aims_within_job(name, args):
        raise OSError(errno.EPERM, "outside the job")
    return None  # safe, as the target is in a register


def _shared_memory(request: Request, address: int) -> str | None:
    """Without mounts there is no private /dev/shm, so its files are kept in the scratch folder."""
    match = None if request.namespaces else _SHARED_MEMORY.fullmatch(request.path(address))
    return f"{request.space.scratch}/.shm-{match[1]}" if match else None


def _open(request: Request, address: int, flags: int, mode: int) -> int | None:
    path = _shared_memory(request, address)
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


def _link(request: Request, old_folder: int, old: int, new_folder: int, new: int) -> int | None:
    source, target = _shared_memory(request, old), _shared_memory(request, new)
    if source and target:  # as sem_open does
        os.link(source, target, follow_symlinks=False)
        return 0
    copy = request.space.copy
    if not copy:
        return None
    # A write through the new name would not be reported under the old one.
    folder, name = os.path.split(request.path(new))
    with suppress(OSError), ExitStack() as files:
        held = files.enter_context(request.own_file(request.path(old), signed(old_folder), os.O_NOFOLLOW))
        into = files.enter_context(request.own_file(folder, signed(new_folder)))
        if stat.S_ISREG(os.stat(held).st_mode) and name:
            copy.report(os.path.relpath(os.readlink(held), request.space.root))
            kernel.call("linkat", AT_FDCWD, held.encode(), AT_FDCWD, os.fsencode(f"{into}/{name}"), _FOLLOW)
            return 0
    copy.distrust_events()
    return None


def _unlink(request: Request, address: int) -> int | None:
    path = _shared_memory(request, address)
    if path is None:
        return None
    os.unlink(path)
    return 0


def _chmod(request: Request, name: str) -> int:
    args = request.args
    if name == "fchmod":
        folder, path, mode = AT_FDCWD, f"/proc/self/fd/{signed(args[0])}", args[1]
    else:
        folder, address, mode = args[:3] if name == "fchmodat" else (AT_FDCWD, *args[:2])
        path = request.path(address)
    with request.own_file(path, signed(folder)) as held:
        os.chmod(held, mode & 0o777 | (0o700 if stat.S_ISDIR(os.stat(held).st_mode) else 0))  # to see inside
    return 0


def _aims_within_job(name: str, args: list[int]) -> bool:
    target = signed(args[0])
    if name == "setpriority":
        if target != os.PRIO_PROCESS:
            return False
        target = signed(args[1])
    if target >= 0:
        return target == 0 or processes.is_descendant(target)
    if name != "kill" or target == -1:
        return False
    # A job has its own session, so a group with one of its processes has no others.
    if not any(process.group == -target for process in processes.Family().members()):
        raise OSError(errno.ESRCH, "no such group")
    return True

"""The system call filter: it closes what neither Landlock nor namespaces cover."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
from typing import NamedTuple, Sequence

from . import syscalls
from .kernel import call
from .landlock import ABI_SCOPES, ABI_TRUNCATE, ABI_UNIX_PATHS

_ALLOW, _ASK_KEEPER, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_DENY, _MISSING, _UNSUPPORTED = _ERRNO | errno.EPERM, _ERRNO | errno.ENOSYS, _ERRNO | errno.EOPNOTSUPP
_IGNORE = _ERRNO  # report success and do nothing
_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

_FIXED = {
    _DENY: """unshare setns mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount
        fspick mount_setattr ptrace process_vm_readv process_vm_writev process_madvise kcmp pidfd_getfd bpf
        perf_event_open userfaultfd syslog open_by_handle_at fanotify_init quotactl quotactl_fd add_key
        request_key keyctl shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
        mq_open mq_unlink ioprio_set migrate_pages move_pages""",
    # A filter cannot see the arguments of these, and their callers fall back on calls that it can.
    _MISSING: "clone3 openat2 io_uring_setup memfd_secret",
    # fallocate can take disk space past the file size limit, and attributes would outlive a job in its copy.
    _UNSUPPORTED: "fallocate setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
}
# Landlock does not govern these. Read-only mounts and a PID namespace do.
_FIXED_WITHOUT_NAMESPACES = {
    _IGNORE: "chown fchown lchown fchownat utime utimes futimesat utimensat",  # refusing would break copying
    _ASK_KEEPER: "chmod fchmod fchmodat setpriority link linkat",
}
_SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
_TUNE_A_PROCESS = ("prlimit64", "sched_setaffinity", "sched_setparam", "sched_setscheduler", "sched_setattr")

_NEW_NAMESPACES, _CLONE_PARENT = 0x7E020000, 0x8000
_PR_SET_DUMPABLE = 4  # would hide a process from its keeper
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE = 8, 15, 1024
_TERMINAL_INPUT_IOCTLS = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
_SIGNAL_OWNER_IOCTLS = (0x8901, 0x8902)  # FIOSETOWN, SIOCSPGRP
# FS_IOC_SETFLAGS, _SETVERSION, _FSSETXATTR, _ENABLE_VERITY and _SET_ENCRYPTION_POLICY work on read-only files.
_FILE_FLAG_IOCTLS = (0x40086602, 0x40087602, 0x401C5820, 0x40806685, 0x800C6613)


class Needs(NamedTuple):
    gpu: bool
    copy: bool
    server: bool


class _Case(NamedTuple):
    """Holds when an argument's low word, masked, is one of `values`."""

    argument: int
    values: Sequence[int]
    action: int
    mask: int = 0xFFFFFFFF


def _step(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _first_of(*cases: _Case, otherwise: int = _ALLOW) -> list[bytes]:
    steps = []
    for argument, values, action, mask in cases:
        steps += [_step(_LOAD, 16 + 8 * argument), _step(_AND, mask), *_if_any(values, action)]
    return [*steps, _step(_RETURN, otherwise)]


def _if_any(values: Sequence[int], action: int) -> list[bytes]:
    tests = [_step(_IF_EQUAL, value, len(values) - index) for index, value in enumerate(values)]
    return [*tests, _step(_IF_ANY_BIT, 0, 0, 1), _step(_RETURN, action)]  # no match: skip the return


def _by_name(table: dict[int, str]) -> dict[str, int]:
    return {name: action for action, names in table.items() for name in names.split()}


def _policy(network: bool, abi: int, namespaces: bool, needs: Needs) -> tuple[dict[str, int], dict[str, list[bytes]]]:
    """The calls with a fixed answer, and those whose arguments decide."""
    fixed = _by_name(_FIXED)
    checked = {
        "clone": _first_of(_Case(0, [0], _ALLOW, _NEW_NAMESPACES | _CLONE_PARENT), otherwise=_DENY),
        "ioctl": _first_of(_Case(1, _TERMINAL_INPUT_IOCTLS + _SIGNAL_OWNER_IOCTLS + _FILE_FLAG_IOCTLS, _DENY)),
        "fcntl": _first_of(_Case(1, [_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE], _DENY)),
        "prctl": _first_of(_Case(0, [_PR_SET_DUMPABLE], _DENY)),
        **_sockets(network, abi, namespaces, needs.server),
    }
    for name, flags in (("open", 1), ("openat", 2)):
        checked[name] = _opening(flags, abi, namespaces, needs.gpu)
    if namespaces:  # the only outsider in sight is the keeper, process 1
        checked.update(dict.fromkeys(_TUNE_A_PROCESS, _first_of(_Case(0, [1], _DENY))))
        fixed.update(dict.fromkeys(("link", "linkat") * needs.copy, _ASK_KEEPER))
        return fixed, checked
    fixed.update(_by_name(_FIXED_WITHOUT_NAMESPACES))
    fixed["unlink" if "unlink" in syscalls.numbers() else "unlinkat"] = _ASK_KEEPER  # as shm_unlink calls it
    checked.update(dict.fromkeys(_TUNE_A_PROCESS, _first_of(_Case(0, [0], _ALLOW), otherwise=_ASK_KEEPER)))
    if abi < ABI_SCOPES:
        fixed.update(dict.fromkeys(_SIGNALS, _ASK_KEEPER), pidfd_send_signal=_MISSING)
    if abi < ABI_TRUNCATE:
        fixed["truncate"] = _DENY
    return fixed, checked


def _sockets(network: bool, abi: int, namespaces: bool, server: bool) -> dict[str, list[bytes]]:
    """No Unix socket may lead out of the job. Where the kernel cannot see to that, the keeper connects them."""
    internet = [socket.AF_INET, socket.AF_INET6] * (network or (server and namespaces))
    native = {"socket": _first_of(_Case(0, [*internet, socket.AF_UNIX], _ALLOW), otherwise=_DENY)}
    connect = _first_of(otherwise=_ASK_KEEPER)
    if namespaces and not internet:  # a read-only mount does not stop a connection to a socket in it
        return {**native, "connect": connect}
    if (not network or abi >= ABI_SCOPES) if namespaces else (abi >= ABI_UNIX_PATHS and not server):
        return native
    # A datagram socket, even one of a pair, can send to any address without connecting.
    streams = _first_of(_Case(1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], _ALLOW, 0xF), otherwise=_DENY)
    datagrams = _Case(1, [socket.SOCK_DGRAM, socket.SOCK_RAW], _DENY, 0xF)
    if network:
        cases = [_Case(0, internet, _ALLOW), datagrams, _Case(0, [socket.AF_UNIX], _ASK_KEEPER)]
    else:
        cases = [datagrams, _Case(0, [socket.AF_UNIX], _ALLOW), _Case(0, [socket.AF_INET] * server, _ASK_KEEPER)]
    checked = {"socket": _first_of(*cases, otherwise=_DENY), "socketpair": streams, "connect": connect}
    return {**checked, "bind": connect} if network else checked


def _opening(flags: int, abi: int, namespaces: bool, gpu: bool) -> list[bytes]:
    """A filter cannot see a path, so the flags pick out the few calls that may need the keeper."""
    cases = []
    if not namespaces:
        if abi < ABI_TRUNCATE:  # opening to write is governed, but O_TRUNC works without that
            cases.append(_Case(flags, [os.O_TRUNC, os.O_TRUNC | 3], _DENY, os.O_TRUNC | 3))
        shm_open, sem_open = os.O_NOFOLLOW, os.O_RDWR | os.O_CREAT | os.O_EXCL
        cases.append(_Case(flags, [shm_open], _ASK_KEEPER, shm_open | os.O_DIRECTORY | os.O_PATH))
        cases.append(_Case(flags, [sem_open], _ASK_KEEPER, sem_open))
    if gpu:
        naming_a_thread = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        cases.append(_Case(flags, [naming_a_thread], _ASK_KEEPER, naming_a_thread))
    return _first_of(*cases)


class Filter:
    def __init__(self, network: bool, landlock_abi: int, namespaces: bool, needs: Needs) -> None:
        fixed, checked = _policy(network, landlock_abi, namespaces, needs)
        # Since Linux 5.19, as Landlock 2, a signal need not interrupt a call that the keeper is making.
        self._flags = _NEW_LISTENER | _WAIT_KILLABLE * (landlock_abi >= 2)
        numbers = syscalls.numbers()
        steps = [
            _step(_LOAD, 4),
            _step(_IF_EQUAL, syscalls.MACHINES[os.uname().machine][1], 0, 2),
            _step(_LOAD, 0),
            _step(_IF_ABOVE, syscalls.LAST_KNOWN, 0, 1),
            _step(_RETURN, _MISSING),
        ]
        for name, body in checked.items():
            if name in numbers:
                steps += [_step(_IF_EQUAL, numbers[name], 0, len(body)), *body]
        for action in set(fixed.values()):
            steps += _if_any([numbers[name] for name in fixed if fixed[name] == action and name in numbers], action)
        steps.append(_step(_RETURN, _ALLOW))
        self._code = ctypes.create_string_buffer(b"".join(steps))
        self._program = struct.pack("HP", len(steps), ctypes.addressof(self._code))
        self._seccomp = numbers["seccomp"]

    def enforce(self) -> list[int]:
        """Filter this process. Returns the descriptor that brings the keeper the calls that it must judge."""
        return [call("syscall", self._seccomp, _SET_MODE_FILTER, self._flags, self._program)]

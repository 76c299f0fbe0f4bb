"""How the engine, the parent, keepers and children pass open files to each other."""

from __future__ import annotations

import array
import os
import socket
from typing import NamedTuple, Sequence

VALUE_FD = 3  # where a child writes what its call returned or raised
VALUE_BYTES = 32 << 20


class JobFiles(NamedTuple):
    """The descriptors that the engine sends to a keeper for one job."""

    order: int  # JSON for the keeper: limits, paths to read, names to collect
    payload: int  # for the child alone: a line of JSON, then the bytes of the job's files
    stdin: int
    stdout: int
    stderr: int
    value: int
    collected: int
    report: int  # JSON from the keeper: how the job ended


def send(channel: socket.socket, fds: Sequence[int] = (), message: bytes = b".") -> None:
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))] if fds else []
    channel.sendmsg([message], rights)


def receive(channel: socket.socket, size: int = 1) -> tuple[bytes, list[int]]:
    """A message with its descriptors. The message is empty once the other side has gone."""
    fds = array.array("i")
    try:
        message, rights, _, _ = channel.recvmsg(size, socket.CMSG_SPACE(len(JobFiles._fields) * fds.itemsize))
    except ConnectionError:
        return b"", []
    for _, _, data in rights:
        fds.frombytes(data)
    return message, list(fds)


def read_all(fd: int) -> bytes:
    return os.pread(fd, os.fstat(fd).st_size, 0)


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]

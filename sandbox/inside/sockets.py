"""Sockets that stay within a job, where the kernel cannot see to that.

Without the network, no `connect` reaches the kernel: the keeper connects a socket of its own and swaps it in.
With the network, `connect` must be let through, so the job never holds a Unix socket that is free to connect.
"""

from __future__ import annotations

import errno
import os
import socket
import struct
from contextlib import nullcontext

from . import kernel, landlock
from .request import Request, signed

_STREAMS = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
_MAX_ADDRESS = 128


def make(request: Request) -> int:
    """A socket that is connected already: to the job's server if it is TCP, and otherwise to nothing."""
    family, flags = request.args[:2]
    if request.space.server and signed(family) == socket.AF_INET:
        made = socket.create_connection(request.space.server, timeout=1)
    else:
        made, peer = socket.socketpair(socket.AF_UNIX, flags & 0xF)
        peer.close()
    with made:
        return request.give(made.fileno(), flags)


def connect(request: Request, network: bool) -> int | None:
    family, address = _address(request)
    if family != socket.AF_UNIX:
        if network:
            return None
        if family == socket.AF_INET and request.space.server == _host_and_port(address):
            return 0
        raise OSError(errno.ECONNREFUSED, "outside the job")
    path = address.partition(b"\0")[0]
    if not path and (network or not request.namespaces):
        raise OSError(errno.ECONNREFUSED, "an abstract name belongs to the host")
    kinds = _STREAMS + (socket.SOCK_DGRAM,) * (request.namespaces and not network)
    held = request.own_file(os.fsdecode(path)) if path else nullcontext(address)
    with held as target, _connected(target, kinds) as made:
        return _swap(request, made)


def bind(request: Request) -> int | None:
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

    family, address = _address(request)
    if family != socket.AF_UNIX:
        return None
    path = address.partition(b"\0")[0]
    with socket.socket(socket.AF_UNIX) as made, ThreadPoolExecutor(1) as thread:
        name = os.path.join(os.fsencode(f"/proc/{request.pid}/cwd"), path) if path else address
        thread.submit(_bind_confined, request, made, name).result()
        made.listen()
        return _swap(request, made)


def _bind_confined(request: Request, made: socket.socket, name: bytes) -> None:
    """Landlock confines a thread, so this one can make a socket's file only where the job could."""
    if not request.namespaces:
        kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
        own = [(folder, landlock.OWN) for folder in (request.space.scratch, request.space.root)]
        landlock.Rules(1, []).enforce(own)
    made.bind(name)


def _address(request: Request) -> tuple[int, bytes]:
    data = request.read(request.args[1], min(request.args[2], _MAX_ADDRESS))
    return int.from_bytes(data[:2], "little"), data[2:]


def _host_and_port(address: bytes) -> tuple[str, int]:
    return socket.inet_ntoa(address[2:6]), int.from_bytes(address[:2], "big")


def _swap(request: Request, made: socket.socket) -> int:
    fd = signed(request.args[0])
    with open(f"/proc/{request.pid}/fdinfo/{fd}") as info:
        flags = next(int(line.split()[1], 8) for line in info if line.startswith("flags:"))
    request.give(made.fileno(), flags, replacing=fd)
    return 0


def _connected(target: str | bytes, kinds: tuple[int, ...]) -> socket.socket:
    made = socket.socket(socket.AF_UNIX, kinds[0])
    try:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 1, 0))  # for a full backlog
        made.connect(target)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 0))
    except OSError as error:
        made.close()
        if error.errno == errno.EPROTOTYPE and kinds[1:]:
            return _connected(target, kinds[1:])
        raise
    return made

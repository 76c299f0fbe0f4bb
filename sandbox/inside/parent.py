"""The warm parent. It lives until the engine closes its channel, by choice or by dying."""

from __future__ import annotations

import gc
import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any

from . import call, kernel, processes, scratch, wire
from .isolation import BACKENDS, Unconfined
from .keeper import Keeper

_REAP_EVERY = 0.25


def main() -> None:
    """The configuration is on stdin, and the channel to the engine is the descriptor that it names."""
    config = json.loads(wire.read_all(0))
    channel = socket.socket(fileno=config["channel"])
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # should the machine run out of memory, a job goes before the engine
    try:
        _serve(channel, _warm_up(config))
    finally:
        scratch.clear(config["root"])
        os.rmdir(config["root_name"], dir_fd=config["above_root"])
    os._exit(0)


def _warm_up(config: dict[str, Any]) -> Unconfined:
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR"), config["home"]))
    for name in config["preload"]:
        try:
            importlib.import_module("numpy.random" if name == "numpy" else name)
        except ModuleNotFoundError as error:  # After any other failure a module may be half imported.
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    if config["devices"] and {os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")} & {*config["devices"]}:
        sys.exit("a preloaded module has started CUDA, which a fork cannot use")
    for name, source in config["helpers"].items():
        call.add_helper(name, source)
    isolation = BACKENDS[config["backend"]](config)
    sys.stdout.flush()
    gc.freeze()  # a collection in a fork would otherwise copy every page
    return isolation


def _serve(channel: socket.socket, isolation: Unconfined) -> None:
    keepers: set[int] = set()
    waiting = select.poll()
    waiting.register(channel, select.POLLIN)
    while True:
        if waiting.poll(_REAP_EVERY * 1000):
            message, fds = wire.receive(channel)
            if not message:
                break
            keepers.add(_start_keeper(channel, fds[0], isolation))
        while _reap(keepers, os.WNOHANG):
            pass
    while _reap(keepers, 0):
        pass


def _start_keeper(own_channel: socket.socket, fd: int, isolation: Unconfined) -> int:
    pid = isolation.fork_keeper()
    if pid == 0:
        try:
            own_channel.close()
            os.close(isolation.config["above_root"])
            isolation.start_keeper()
            Keeper(socket.socket(fileno=fd), isolation).serve()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.close(fd)
    return pid


def _reap(keepers: set[int], flags: int) -> bool:
    """Reap one child. If a keeper was killed, its job has fallen to this process, and must die too."""
    try:
        pid, status = os.waitpid(-1, flags)
    except ChildProcessError:
        return False
    if pid and (status or pid not in keepers):
        processes.kill(processes.Family(spare=keepers - {pid}).members())
    keepers.discard(pid)
    return pid != 0

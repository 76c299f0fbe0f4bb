"""A keeper runs one job at a time, and enforces its limits from outside both the job and the engine."""

from __future__ import annotations

import json
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from typing import Any

from . import broker, child, kernel, processes, scratch, wire
from .capture import Capture, private_buffer
from .isolation import Unconfined

THREADS = 4096
_LOOK_EVERY = 0.02
_LOOKING_SHARE = 0.1  # of the keeper's time, at most
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Keeper:
    def __init__(self, engine: socket.socket, isolation: Unconfined) -> None:
        self.engine, self.isolation = engine, isolation
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
        self.child_exits, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self.fd_bound = max(map(int, os.listdir("/dev/fd"))) + 64
        # Even a command starts as a copy of this process, so a lower limit would fail every job.
        self.least_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT + (16 << 20)

    def serve(self) -> None:
        while True:
            message, fds = wire.receive(self.engine)
            if not message:
                return
            files = wire.JobFiles(*fds)
            order = json.loads(wire.read_all(files.order))
            with self.isolation.scratch_folder(order) as folder, ExitStack() as cleanup:
                report = Watch(self, files, order, folder, cleanup).run()
            wire.write_all(files.report, json.dumps(report).encode())
            os.close(files.report)
            with suppress(ConnectionError):
                wire.send(self.engine)


class Watch:
    """One job, from its fork to the death of its last process."""

    def __init__(
        self, keeper: Keeper, files: wire.JobFiles, order: dict[str, Any], folder: str, cleanup: ExitStack
    ) -> None:
        self.keeper, self.files, self.order, self.folder, self.cleanup = keeper, files, order, folder, cleanup
        self.captures = {name: Capture(getattr(files, name), cap) for name, cap in order["caps"].items()}
        self.buffer = cleanup.enter_context(memoryview(cleanup.enter_context(private_buffer())))
        self.family = processes.Family()
        self.stdin = os.fstat(files.stdin)
        self.memory_limit = max(order["memory"], keeper.least_memory)
        self.pid = 0
        self.exit_code: int | None = None
        self.cpu_seconds = 0.0
        self.peak_memory = 0

    def run(self) -> dict[str, Any]:
        failure, listeners = self._fork()
        if failure:
            self._kill_all()
            return {"failure": failure}
        started = time.monotonic()
        try:
            exceeded = self._wait(started + self.order["seconds"], listeners)
            seconds, exit_code = time.monotonic() - started, self.exit_code
        finally:
            survivors = self._kill_all()
        for capture in self.captures.values():
            os.set_blocking(capture.pipe, False)
            with suppress(BlockingIOError):
                while capture.pump(self.buffer):
                    pass
        return {
            "exceeded": exceeded or self._exceeded_in_the_end(survivors),
            "exit_code": exit_code,
            "seconds": seconds,
            "cpu_seconds": self.cpu_seconds,
            "peak_memory": self.peak_memory,
            "totals": {name: capture.total for name, capture in self.captures.items()},
            "collected": scratch.collect(self.folder, self.order["collect"], self.files.collected, self.order["disk"]),
        }

    def _fork(self) -> tuple[str | None, list[int]]:
        """Start the child and wait until it is confined. Returns why it failed, and its listener."""
        files, captures = self.files, self.captures
        outputs = [captures[n].job_end if n in captures else files.stdout for n in ("stdout", "stderr", "value")]
        streams = [files.stdin, *outputs]
        ours, theirs = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            keeper = self.keeper
            child.become_job(keeper.isolation, self.order, self.folder, files.payload, streams, theirs, keeper.fd_bound)
        theirs.close()
        for fd in streams:
            os.close(fd)
        with ours:
            message, listeners = wire.receive(ours, 4096)
        for fd in {*files, *listeners, *(c.pipe for c in captures.values())} - {files.report, *streams}:
            self.cleanup.callback(os.close, fd)
        if message == child.CONFINED:
            return None, listeners
        return message.decode(errors="replace") or "the job's process died before it began", []

    def _wait(self, deadline: float, listeners: list[int]) -> str | None:
        """Serve the job until its first process ends. Returns the limit that it passed, if that is sooner."""
        pipes = {capture.pipe: capture for capture in self.captures.values()}
        engine = self.keeper.engine.fileno()
        waiting = select.poll()
        for fd in (*pipes, *listeners, self.keeper.child_exits, engine):
            waiting.register(fd, select.POLLIN)
        next_look = time.monotonic() + _LOOK_EVERY
        while True:
            for fd, events in waiting.poll(max(0, min(deadline, next_look) - time.monotonic()) * 1000):
                if fd == engine:
                    return "cancelled"
                if fd == self.keeper.child_exits:
                    os.read(fd, 4096)
                    self._reap()
                elif fd in listeners and events & select.POLLIN:
                    broker.answer(fd, self.folder)
                elif fd in listeners or not pipes[fd].pump(self.buffer):
                    waiting.unregister(fd)
            if self.exit_code is not None:
                return None
            now = time.monotonic()
            if now >= deadline:
                return "seconds"
            if now >= next_look:
                cpu = time.process_time()
                exceeded = self._look()
                if exceeded:
                    return exceeded
                next_look = now + max(_LOOK_EVERY, (time.process_time() - cpu) / _LOOKING_SHARE)

    def _look(self) -> str | None:
        order, members = self.order, self.family.members()
        if len(members) > order["processes"]:
            return "processes"
        if sum(member.threads for member in members) > THREADS:
            return "threads"
        self.peak_memory = max([self.peak_memory, *(member.resident for member in members)])
        if self.peak_memory > self.memory_limit or processes.together_exceed(members, self.memory_limit):
            return "memory"
        room = order["disk"] - processes.unnamed_file_bytes(members, self.stdin)
        return "disk" if scratch.size(self.folder, room) > room else None

    def _exceeded_in_the_end(self, survivors: int) -> str | None:
        """A job that passed a limit and ended between two looks gets the same status as a slower one."""
        if survivors > self.order["processes"]:
            return "processes"
        if self.peak_memory > self.memory_limit:
            return "memory"
        return "disk" if scratch.size(self.folder, self.order["disk"]) > self.order["disk"] else None

    def _reap(self) -> bool:
        """Reap the children that have ended. True if others live on."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            self.cpu_seconds += usage.ru_utime + usage.ru_stime
            self.peak_memory = max(self.peak_memory, usage.ru_maxrss * _RSS_UNIT)
            if pid == self.pid:
                self.exit_code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def _kill_all(self) -> int:
        """Returns how many processes there were to kill."""
        most = 0
        while self._reap():
            members = self.family.members()
            most = max(most, len(members))
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self.keeper.isolation.kill(members)
            self.family = processes.Family()
            if select.select([self.keeper.child_exits], [], [], _LOOK_EVERY)[0]:
                os.read(self.keeper.child_exits, 4096)
        return most

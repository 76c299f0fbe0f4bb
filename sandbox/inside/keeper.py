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
from .clock import Clock
from .inotify import Inotify
from .isolation import Unconfined
from .request import Request
from .workspace import Workspace

MAX_THREADS = 4096
_CHECK_EVERY = 0.02
_CHECKING_SHARE = 0.1  # of the keeper's time, at most
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Keeper:
    def __init__(self, engine: socket.socket, isolation: Unconfined) -> None:
        self.engine, self.isolation = engine, isolation
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
        self.child_exits, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        self.last_exit = 0.0
        signal.signal(signal.SIGCHLD, self._note_exit)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)

    def _note_exit(self, *_: object) -> None:
        self.last_exit = time.monotonic()  # a handler runs at once, even in the middle of a long check

    def serve(self) -> None:
        while True:
            message, fds = wire.receive(self.engine)
            if not message:
                return
            files = wire.JobFiles(*fds)
            order = json.loads(wire.read_all(files.order))
            self.isolation.prepare(order)
            with self.isolation.workspace(order) as space, ExitStack() as cleanup:
                if order["serve"]:
                    space = space._replace(server=self._listen())
                report = Watch(self, files, order, space, cleanup).run()
            if space.copy:
                space.copy.restore()
            wire.write_all(files.report, json.dumps(report).encode())
            os.close(files.report)
            with suppress(ConnectionError):
                wire.send(self.engine)

    def _listen(self) -> tuple[str, int]:
        """Open a port on the job's loopback interface, and hand it to the engine."""
        with socket.create_server(("127.0.0.1", 0)) as server:
            wire.send(self.engine, [server.fileno()])
            address: tuple[str, int] = server.getsockname()
            return address


class Watch:
    """One job, from its fork to the death of its last process."""

    def __init__(
        self, keeper: Keeper, files: wire.JobFiles, order: dict[str, Any], space: Workspace, cleanup: ExitStack
    ) -> None:
        self.keeper, self.files, self.order, self.space, self.cleanup = keeper, files, order, space, cleanup
        self.captures = {name: Capture(getattr(files, name), cap) for name, cap in order["caps"].items()}
        self.buffer = cleanup.enter_context(memoryview(cleanup.enter_context(private_buffer())))
        self.family = processes.Family()
        self.stdin = os.fstat(files.stdin)
        # Even a command starts as a copy of this process, so a lower limit would fail every job.
        least_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT + (16 << 20)
        self.memory_limit = max(order["memory"], least_memory)
        self.opened = Inotify.open() if order["watch"] else None
        if self.opened:
            cleanup.callback(os.close, self.opened.fd)
        self.cores = len(order["cores"]) or order["all_cores"]
        self.pid = 0
        self.exit_code: int | None = None
        self.cpu_seconds = 0.0
        self.peak_memory = 0

    def run(self) -> dict[str, Any]:
        try:
            failure, listeners = self._fork()
            if failure:
                return {"failure": failure}
            exceeded = self._wait(listeners)
            exit_code = self.exit_code
            ended = time.monotonic() if exit_code is None else max(self.keeper.last_exit, self.clock.started)
            self.clock.settle(ended)
        finally:
            survivors = self._kill_all()
            if self.space.copy:
                self.space.copy.finish()
        for capture in self.captures.values():
            os.set_blocking(capture.pipe, False)
            with suppress(BlockingIOError):
                while capture.pump(self.buffer):
                    pass
        order, space, elapsed = self.order, self.space, ended - self.clock.started
        waited = max(0.0, min(self.clock.waited, elapsed - self.cpu_seconds / self.cores))
        opened = {watch for watch, _, _ in self.opened.events()} if self.opened else None
        return {
            "exceeded": exceeded or self._exceeded_in_the_end(survivors),
            "exit_code": exit_code,
            "seconds": elapsed - waited,
            "waited": waited,
            "cpu_seconds": self.cpu_seconds,
            "peak_memory": self.peak_memory,
            "totals": {name: capture.total for name, capture in self.captures.items()},
            "folder": space.root,
            "unread": [] if opened is None else [n for watch, n in enumerate(order["watch"], 1) if watch not in opened],
            "collected": self._collect(),
        }

    def _collect(self) -> list[Any]:
        names, changes = self.order["collect"], self.order["collect_changes"]
        if changes and self.space.copy:
            names = dict.fromkeys([*names, *self.space.copy.changed_files()])
        return scratch.collect(self.space.root, names, self.files.collected, self.order["disk"], links=changes)

    def _fork(self) -> tuple[str | None, list[int]]:
        """Start the child, wait until it is confined and start the clock. Returns why it failed, and its listener."""
        files, captures = self.files, self.captures
        outputs = [captures[n].job_end if n in captures else files.stdout for n in ("stdout", "stderr", "value")]
        streams = [files.stdin, *outputs]
        ours, theirs = socket.socketpair()
        launcher, launched = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            streams += [launched.fileno()] * self.order["timed"]
            child.become_job(self.keeper.isolation, self.order, self.space, files.payload, streams, theirs, self.opened)
        for fd in (theirs.detach(), launched.detach(), *streams):
            os.close(fd)
        with ours, launcher:
            message, listeners = wire.receive(ours, 4096)
            still_open = {*files, *(c.pipe for c in captures.values())} - {files.report, *streams}
            for fd in (*still_open, *listeners):  # a listener may have the number of a stream that was just closed
                self.cleanup.callback(os.close, fd)
            if message != child.CONFINED:
                return message.decode(errors="replace") or "the job's process died before it began", []
            command = launcher.recv(32) if self.order["timed"] else b""
            if command:
                os.waitpid(self.pid, 0)
                self.pid = int(command)
            self.clock = Clock(self.cores, self.pid)
        return None, listeners

    def _wait(self, listeners: list[int]) -> str | None:
        """Serve the job until its first process ends. Returns the limit that it passed, if that is sooner."""
        pipes = {capture.pipe: capture for capture in self.captures.values()}
        engine, clock, limit = self.keeper.engine.fileno(), self.clock, self.order["seconds"]
        isolation = self.keeper.isolation
        waiting = select.poll()
        for fd in (*pipes, *listeners, self.keeper.child_exits, engine):
            waiting.register(fd, select.POLLIN)
        next_check = time.monotonic() + _CHECK_EVERY
        while True:
            pause = max(0, min(clock.remaining(limit), next_check - time.monotonic()))
            ready = waiting.poll(pause * 1000)
            clock.tick(pause)
            for fd, events in ready:
                if fd == engine:
                    return "cancelled"
                if fd == self.keeper.child_exits:
                    os.read(fd, 4096)
                    clock.sample([self.pid])  # the last chance, before it is reaped
                    self._reap()
                elif fd in listeners and events & select.POLLIN:
                    with suppress(FileNotFoundError, InterruptedError):  # the caller was interrupted or has died
                        broker.answer(Request(fd, self.space, isolation.namespaces), isolation.config["network"])
                    clock.tick(float("inf"))  # a job that keeps its keeper waiting is not suspended
                elif fd in listeners or not pipes[fd].pump(self.buffer):
                    waiting.unregister(fd)
            if self.exit_code is not None:
                return None
            now, is_due = time.monotonic(), clock.remaining(limit) <= 0
            if now >= next_check or is_due:
                cpu = time.process_time()
                exceeded = self._check()
                cpu = time.process_time() - cpu
                if is_due:
                    clock.settle()
                if exceeded or (is_due and clock.remaining(limit) <= 0):
                    return exceeded or "seconds"
                next_check = now + max(_CHECK_EVERY, cpu / _CHECKING_SHARE)

    def _check(self) -> str | None:
        order, members = self.order, self.family.members()
        if len(members) > order["processes"]:
            return "processes"
        if sum(member.threads for member in members) > MAX_THREADS:
            return "threads"
        self.clock.sample(member.pid for member in members)
        self.peak_memory = max([self.peak_memory, *(member.resident for member in members)])
        if self.peak_memory > self.memory_limit or processes.together_exceed(members, self.memory_limit):
            return "memory"
        room = order["disk"] - processes.unnamed_file_bytes(members, self.stdin)
        return "disk" if self.space.size(room) > room else None

    def _exceeded_in_the_end(self, survivors: int) -> str | None:
        """A job that passed a limit and ended between two checks gets the same status as a slower one."""
        if survivors > self.order["processes"]:
            return "processes"
        if self.peak_memory > self.memory_limit:
            return "memory"
        return "disk" if self.space.size(self.order["disk"]) > self.order["disk"] else None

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
            if select.select([self.keeper.child_exits], [], [], _CHECK_EVERY)[0]:
                os.read(self.keeper.child_exits, 4096)
        return most

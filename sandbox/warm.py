"""The engine's handle on a warm parent and its keepers."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .exposure import INSIDE
from .inside import kernel, scratch, wire

# Loads the package by path, under a name that no task uses, and keeps the working directory off sys.path.
_BOOT = """import sys
del sys.path[0]
package = sys.modules["_evolog_sandbox"] = type(sys)("_evolog_sandbox")
package.__path__ = [sys.argv.pop()]
__import__("_evolog_sandbox.parent").parent.main()"""
_EXIT_SECONDS = 30.0
_TICK_SECONDS = 5.0
_MFD_CLOEXEC = 1


class KeeperLost(Exception):
    """A keeper or its parent died, or stopped answering."""


def anonymous_file(cleanup: ExitStack, content: bytes = b"") -> int:
    if sys.platform == "linux":
        fd = kernel.call("memfd_create", b"evolog", _MFD_CLOEXEC)  # conda's Python has no os.memfd_create
        cleanup.callback(os.close, fd)
    else:
        fd = cleanup.enter_context(tempfile.TemporaryFile()).fileno()  # noqa: SIM115
    if content:
        wire.write_all(fd, content)
        os.lseek(fd, 0, os.SEEK_SET)
    return fd


class WarmParent:
    def __init__(
        self, wrapper: list[str], python: str, env: dict[str, str], config: dict[str, Any], root: Path
    ) -> None:
        """`root` is the folder for all that jobs write. The parent removes it, even if the engine is killed."""
        self._idle: list[socket.socket] = []
        self._busy: set[socket.socket] = set()
        self._resources = ExitStack()
        self._channel, theirs = socket.socketpair()
        self._output = anonymous_file(self._resources)
        self.root = root
        with theirs, ExitStack() as cleanup:
            above = os.open(root.parent, os.O_RDONLY)
            cleanup.callback(os.close, above)
            config = {**config, "channel": theirs.fileno(), "above_root": above, "root_name": root.name}
            root.mkdir(0o700)
            self._process = subprocess.Popen(
                [*wrapper, python, "-c", _BOOT, INSIDE],
                stdin=anonymous_file(cleanup, json.dumps(config, default=str).encode()),
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno(), above],
                env=env,
                cwd="/",
                start_new_session=True,  # so that a signal to the engine's group leaves it to clear up
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def run(
        self,
        files: wire.JobFiles,
        handed_over: ExitStack,
        timeout: float,
        serve: Callable[[socket.socket], None] | None,
    ) -> None:
        """Have a keeper run a job and write its report. `handed_over` is closed once the keeper has the files."""
        keeper = None
        try:
            with handed_over:
                keeper = self._idle.pop() if self._idle else self._new_keeper()
                self._busy.add(keeper)
                wire.send(keeper, files)
            while fds := await _receive(keeper, timeout):
                assert serve
                serve(socket.socket(fileno=fds[0]))
            self._busy.remove(keeper)
            self._idle.append(keeper)
        except (ConnectionError, TimeoutError) as error:
            while self._idle:  # whatever took one keeper may have taken the others
                self._idle.pop().close()
            lines = wire.read_all(self._output).decode(errors="replace").strip().splitlines()
            raise KeeperLost(lines[-1] if lines else "its process was killed or stopped") from error
        except asyncio.CancelledError:
            with suppress(OSError):
                assert keeper
                keeper.shutdown(socket.SHUT_WR)
                while fds := await _receive(keeper, _EXIT_SECONDS):
                    os.close(fds[0])
            raise
        finally:
            if keeper in self._busy:
                self._busy.remove(keeper)
                keeper.close()

    def _new_keeper(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs, suppress(ConnectionError):  # if the parent is dead, using the keeper says so
            wire.send(self._channel, [theirs.fileno()])
        return ours

    async def close(self) -> None:
        """Hang up. Each keeper then kills its job, and the parent exits after the last of them."""
        self._channel.close()
        for keeper in self._busy:
            with suppress(OSError):
                keeper.shutdown(socket.SHUT_WR)
        for _ in range(int(_EXIT_SECONDS / 0.005)):
            while self._idle:
                self._idle.pop().close()
            if not self.alive and not self._busy:
                break
            await asyncio.sleep(0.005)
        self._process.kill()
        self._process.wait()
        self._resources.close()
        with suppress(FileNotFoundError):
            scratch.remove(str(self.root))


async def _receive(keeper: socket.socket, timeout: float) -> list[int]:
    """The descriptors in a keeper's next message. Time is counted in ticks, so that a suspension costs only one."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(keeper, ready.set)
    try:
        while not ready.is_set():
            if (timeout := timeout - _TICK_SECONDS) < 0:
                raise TimeoutError
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await ready.wait()
    finally:
        loop.remove_reader(keeper)
    message, fds = wire.receive(keeper)
    if not message:
        raise ConnectionResetError
    return fds

"""Any command-line tool as a model: the prompt on its standard input, the reply on its output."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

from .failures import Failure
from .model import ModelError, ModelOptions, Reply, Request, Terms
from .prices import Prices, Usage
from .texts import clean, encodable, one_line, split_thoughts

MAX_OUTPUT = 16 * 2**20
_KEPT_ERRORS = 2**16
_DRAIN_SECONDS = 5.0


class CommandModel:
    def __init__(self, command: str, options: ModelOptions) -> None:
        self._label = clean(f"command:{command}")
        try:
            self._arguments = [os.path.expanduser(word) for word in shlex.split(command)]  # noqa: PTH111
        except ValueError as error:
            raise ModelError("config", f"Cannot read {self._label}: {error}. Check its quotes.") from None
        if not self._arguments or not shutil.which(self._arguments[0]):
            raise ModelError("config", f"{self._label} names no program that can be run. Check it, and PATH.")
        if {"|", "&&", "||", ";", "<", ">", "2>&1", "2>/dev/null"} & set(self._arguments):
            raise ModelError("config", f"{self._label} is run without a shell. Write command:sh -c '…'.")
        self._timeout = options.timeout
        self._prices = Prices(None, options)
        self._has_answered = False

    @property
    def terms(self) -> Terms:
        return self._prices.terms

    async def aclose(self) -> None:
        """Nothing outlives a call."""

    async def complete(self, request: Request) -> Reply:
        prompt = encodable("\n\n".join(filter(None, (request.system, request.user))))
        try:
            async with asyncio.timeout(self._timeout):
                status, output = await self._run(prompt.encode(), request.on_tokens)
        except TimeoutError:
            raise self._failed(f"gave no reply within {self._timeout:g} s (model.timeout)", timed_out=True) from None
        except OSError as error:
            raise self._failed(f"could not start: {error.strerror}") from None
        if len(output.reply) > MAX_OUTPUT:
            raise ModelError("refused", f"{self._label} wrote more than {MAX_OUTPUT >> 20} MiB, and was ended.")
        if status != 0:
            said = one_line(clean((output.errors or output.reply).decode(errors="replace"))[-450:])
            failure = Failure(0, said, said.lower())
            cause = f"ended with status {status}: {said.rstrip('.') or 'it printed nothing'}"
            if failure.kind in ("too_long", "billing"):
                raise ModelError(failure.kind, f"{self._label} {cause}.", context=failure.context)
            raise self._failed(cause)
        self._has_answered = True
        text, thoughts = split_thoughts(clean(output.reply.decode("utf-8-sig", errors="replace")))
        cost = self._prices.cost(Usage(len(prompt.encode()), len(output.reply)))  # no token is shorter than a byte
        return Reply(text, reasoning=thoughts, cost=cost, estimated=bool(cost))

    def _failed(self, cause: str, timed_out: bool = False) -> ModelError:
        """A command that has worked is having an outage; one that never has is set up wrongly."""
        advice = "Try it in a terminal, with a prompt on its standard input."
        message = f"{self._label} {cause}. {advice}"
        return ModelError("retry" if self._has_answered else "config", message, maybe_billed=timed_out)

    async def _run(self, prompt: bytes, on_tokens: Callable[[int], None]) -> tuple[int | None, "_Output"]:
        with contextlib.ExitStack() as cleanup:
            with _process_group() as group:
                loop = asyncio.get_running_loop()
                protocol = partial(_Output, on_tokens)
                start = loop.create_task(loop.subprocess_exec(protocol, *self._arguments, process_group=group))
                cleanup.callback(start.add_done_callback, _close)
                # Cancelled half-way, asyncio would wait for the command's children, which only we can kill.
                process, output = await asyncio.shield(start)
                stdin = process.get_pipe_transport(0)
                assert isinstance(stdin, asyncio.WriteTransport)
                stdin.write(prompt)
                stdin.close()
                await output.ended.wait()
            with contextlib.suppress(TimeoutError):  # a daemon that it started may hold the pipes open
                await asyncio.wait_for(output.drained.wait(), _DRAIN_SECONDS)
            return process.get_returncode(), output


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, on_tokens: Callable[[int], None]) -> None:
        self._on_tokens = on_tokens
        self.reply = bytearray()
        self.errors = b""
        self.ended = asyncio.Event()
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.errors = (self.errors + data)[-_KEPT_ERRORS:]
        elif len(self.reply) <= MAX_OUTPUT:
            self.reply += data
            self._on_tokens(len(self.reply) // 4)
        else:
            self.ended.set()

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


def _close(start: asyncio.Future[tuple[asyncio.SubprocessTransport, _Output]]) -> None:
    if not start.cancelled() and start.exception() is None:
        start.result()[0].close()


@contextlib.contextmanager
def _process_group() -> Iterator[int]:
    """A group that is killed on leaving, or by its leader when this process dies and their pipe closes."""
    watch = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            os.killpg(leader.pid, signal.SIGKILL)

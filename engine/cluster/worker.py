"""What runs on a Dask worker.

A run's session is a Dask task that never ends by itself. Dask cancels it when the engine closes or dies, and that
takes the sandbox down. Each session has a thread and an event loop of its own, so it never holds up the worker's.
"""

import asyncio
import shutil
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from distributed import Worker, get_worker, secede

from ..errors import InputError, SetupError
from ..tasks.contract import Evaluator, Outcome, Trial
from ..tasks.evaluators import open_evaluator, spec_of
from ..tasks.interpreter import find_interpreter
from ..tasks.runner import count_gpus
from . import modules
from .parcel import Store
from .wire import GPU, Answer, Chunk, Opened, Order, encode

POLL = 0.1
"""Seconds between looks at whether a task is still wanted. Dask does not interrupt one that is not."""
SIGTERM_GRACE = 5.0
"""Seconds to hold back the result of a terminated job. A batch system signals the jobs along with their worker."""

_sessions: dict[str, "Session"] = {}
_held_gpus: set[int] = set()
_gpu_lock = threading.Lock()


class Session:
    def __init__(self, worker: Worker, store: Store) -> None:
        self._worker, self._store = worker, store
        self._loop = asyncio.get_running_loop()
        self._stack = AsyncExitStack()
        self._busy: set[asyncio.Task[Any]] = set()
        self._closing = False
        self._needs_gpu = False
        self._evaluator: Evaluator

    def start(self, step: Callable[[], Awaitable[Any]]) -> Future[str]:
        """From any thread."""
        return asyncio.run_coroutine_threadsafe(self._answer(step), self._loop)

    async def close(self) -> None:
        self._closing = True
        for task in self._busy:
            task.cancel()
        await asyncio.gather(*self._busy, return_exceptions=True)
        await self._stack.aclose()

    async def lacking(self, hashes: list[str]) -> list[str]:
        return self._store.lacking(hashes)

    async def receive(self, batch: list[Chunk]) -> None:
        self._store.receive(batch)

    async def open(self, order: Order) -> Opened:
        task, data = order.task, self._store.lay_out(order.task.data)
        self._needs_gpu = spec_of(task).needs.gpu
        if self._needs_gpu and (declared := self._worker.state.total_resources[GPU]) > count_gpus():
            raise SetupError(f"It was started with {GPU}={declared:g}, and sees only {count_gpus()}.")
        # The workers beside this one keep their copies of hidden data under that folder too.
        scratch = str(Path(self._worker.local_directory).parent)
        host = replace(order.host, python=find_interpreter(order.host.python or sys.executable), private=(scratch,))
        opening = open_evaluator(task, lambda key: self._store.read(order.texts[key]), host, data)
        self._evaluator = await self._stack.enter_async_context(opening)
        found, error = await self._evaluator.call(modules.SURVEY, "survey", [order.imports], 0)
        if error:
            raise SetupError(f"Its Python cannot list its packages: {error}")
        if missing := sorted(set(order.imports) - set(found)):
            raise SetupError(f"Its Python, {host.python}, lacks {', '.join(missing)}. Install that, or give --python.")
        return Opened(self._evaluator.sandbox, found)

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        return await self._evaluator.call(code, function, args, seed)

    async def evaluate(self, trial: Trial, wanted: Callable[[], bool]) -> Outcome:
        with _gpu(self._needs_gpu) as gpu:
            running = asyncio.create_task(self._evaluator.evaluate(replace(trial, gpu=gpu)))
            try:
                while wanted() and not running.done():
                    await asyncio.wait([running], timeout=POLL)
            finally:
                running.cancel()
                await asyncio.wait([running])  # Its slot and its GPU are free only once it is dead.
        outcome = running.result()
        if "SIGTERM" in outcome.feedback + outcome.fault:
            await asyncio.sleep(SIGTERM_GRACE)
        if not wanted():
            raise asyncio.CancelledError
        return outcome

    async def _answer(self, step: Callable[[], Awaitable[Any]]) -> str:
        task = asyncio.current_task()
        if self._closing or task is None:
            raise asyncio.CancelledError
        self._busy.add(task)
        try:
            return encode(Answer(await step()))
        except (InputError, SetupError, OSError) as error:
            return encode(Answer(refusal=str(error)))
        finally:
            self._busy.remove(task)


def keep_session(name: str) -> None:
    """A Dask task: keep the session of this name for as long as the engine wants it."""
    worker = get_worker()
    wanted = _watch(worker)
    secede()  # It takes no slot.
    shared = Path(worker.local_directory, "evolog")
    shared.mkdir(mode=0o700, exist_ok=True)
    (own := shared / name).mkdir()

    async def serve() -> None:
        session = _sessions[name] = Session(worker, Store(shared, own))
        try:
            while wanted():
                await asyncio.sleep(POLL)
        finally:
            del _sessions[name]
            await session.close()

    try:
        asyncio.run(serve())
    finally:
        shutil.rmtree(own, ignore_errors=True)


def evaluate(name: str, trial: Trial) -> str:
    """A Dask task, so that it takes one of the worker's slots, and a GPU if it asks for one."""
    wanted = _watch(get_worker())
    if (session := _sessions.get(name)) is None:
        return encode(Answer(gone=True))
    try:
        return session.start(lambda: session.evaluate(trial, wanted)).result()
    except CancelledError:
        return encode(Answer(gone=True))


async def ask(name: str, step: str, *args: Any) -> str:
    """For `Client.run`: one step of a session, which waits for no slot."""
    if (session := _sessions.get(name)) is None:
        return encode(Answer(gone=True))
    answer = asyncio.wrap_future(session.start(lambda: getattr(session, step)(*args)))
    await asyncio.wait([answer])
    return encode(Answer(gone=True)) if answer.cancelled() else answer.result()


def _watch(worker: Worker) -> Callable[[], bool]:
    """Whether anyone still waits for the Dask task that is calling."""
    task = worker.state.tasks[worker.get_current_task()]
    return lambda: task.state != "cancelled" and worker.status.name not in ("closing", "closed", "failed")


@contextmanager
def _gpu(needed: bool) -> Iterator[int | None]:
    """Dask counts the GPUs in use, over all runs. This says which."""
    if not needed:
        yield None
        return
    with _gpu_lock:
        _held_gpus.add(index := next(each for each in count() if each not in _held_gpus))
    try:
        yield index
    finally:
        _held_gpus.remove(index)

"""Many runs in one process, which share their workers and each task's warm sandbox."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec

from ....eventlog import events as ev
from ...cluster.opening import reporting
from ...loop.engine import Engine, Observer
from ...runs.launch import REAL, Outside
from ...runs.preflight import Preflighted
from ...state.state import State
from ...tasks.contract import Evaluator, Host, Outcome, Trial


class Pool:
    """At most `runs` engines are live at once, and at most `workers` evaluations run, whatever each engine allows.

    Launch each run with `outside=pool.outside`.
    """

    def __init__(self, workers: int, runs: int | None = None, outside: Outside = REAL) -> None:
        self.outside = replace(outside, open_evaluator=self._open_evaluator)
        self.closed = ""
        """Why no further run starts."""
        self._open, self._size = outside.open_evaluator, workers
        self._workers, self._places = _GrowingSemaphore(workers), _GrowingSemaphore(runs or workers)
        self._opening = asyncio.Lock()
        self._evaluators: dict[tuple[bytes, Host], Evaluator] = {}
        self._engines: set[Engine] = set()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def run(
        self, launching: AbstractAsyncContextManager[Engine], observe: Observer = lambda run, records: None
    ) -> State | None:
        """Wait for a place, first come first served, and run to the end. None if the pool was interrupted first."""
        async with self._places:
            if self.closed:
                return None
            async with launching as engine:
                self._engines.add(engine)
                if self.closed:
                    engine.interrupt(self.closed)
                try:
                    return await engine.run(observe)
                finally:
                    self._engines.remove(engine)

    def widen(self, workers: int, runs: int) -> None:
        """Allow at least so many from now on, as a cluster grows. If it shrinks, its own slots set the limit."""
        self._workers.widen(workers)
        self._places.widen(runs)

    def interrupt(self, reason: str) -> None:
        """Each live run leaves once its calls have ended, and can be resumed. Those that wait never start."""
        self.closed = self.closed or reason
        for engine in self._engines:
            engine.interrupt(self.closed)

    def abandon(self) -> None:
        """After an interruption, wait no longer for calls."""
        for engine in self._engines:
            engine.abandon(self.closed)

    @asynccontextmanager
    async def _open_evaluator(
        self, task: ev.Task, read: Callable[[ev.TextId], bytes], host: Host
    ) -> AsyncIterator[Evaluator]:
        host = replace(host, workers=self._size)
        key = msgspec.json.encode(task), host
        async with self._opening:
            if key not in self._evaluators:
                opened = await self._stack.enter_async_context(self._open(task, read, host))
                if self._open is REAL.open_evaluator:  # Once for each task, and not for a simulation.
                    opened = Preflighted(opened, task, read)
                self._evaluators[key] = _Shared(opened, self._workers)
        yield self._evaluators[key]


class _GrowingSemaphore(asyncio.Semaphore):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._size = size

    def widen(self, size: int) -> None:
        while self._size < size:
            self._size += 1
            self.release()


@dataclass(frozen=True, eq=False)
class _Shared:
    evaluator: Evaluator
    workers: asyncio.Semaphore

    @property
    def sandbox(self) -> dict[str, Any]:
        return self.evaluator.sandbox

    def reporting(self, post: Callable[[ev.Event], None]) -> AbstractContextManager[None]:
        return reporting(self.evaluator, post)

    async def evaluate(self, trial: Trial) -> Outcome:
        async with self.workers:
            began = time.monotonic()
            outcome = await self.evaluator.evaluate(trial)
            return replace(outcome, seconds=outcome.seconds or time.monotonic() - began)

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        return await self.evaluator.call(code, function, args, seed)

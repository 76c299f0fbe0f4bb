"""A search over any text with the user's own function, in a script or a notebook."""

import asyncio
import queue
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ...eventlog.reader import Log
from ...eventlog.records import Record
from ..config import configure
from ..config.overrides import Overrides
from ..errors import InputError
from ..loop.engine import Engine
from ..loop.replay import replay
from ..reports.holdout import TEST, held_out
from ..reports.summary import Summary, summarise
from ..state.state import State
from ..tasks.contract import LoadedTask
from ..tasks.function import FORMAT, Checker, as_given
from . import launch
from .task_changes import TaskPolicy

BAR = 24
Launching = AbstractAsyncContextManager[Engine]


class Evolved(Summary, frozen=True):
    best_code: str | None
    test_score: float | None
    """The winner's mean on the examples that were held out."""


def starting(loaded: LoadedTask, checker: Checker, given: Overrides, db: Path | None, name: str | None) -> Launching:
    """One worker by default, since the function may not be safe to call twice at once."""
    settings, plugins = configure.for_new_run({}, {"workers": 1, **given})
    return launch.begin(
        loaded, settings, plugins, db=db, name=name, outside=launch.Outside(open_evaluator=checker.open)
    )


def resuming(run: str | None, checker: Checker, given: Overrides, db: Path | None, changed: TaskPolicy) -> Launching:
    with Log(db) as log:
        state = replay(log, log.find_run(run)).run
    task = state.task
    if task.format != FORMAT:
        raise InputError(f"Run '{state.name}' has a checker of its own, so it takes no `evaluate`.")
    if task.cases != len(checker.examples):
        raise InputError(f"Run '{state.name}' had {task.cases} examples. Give the same ones again.")
    if task.fingerprint != checker.fingerprint and changed != "keep":
        raise InputError(
            f"The function or the examples differ from those of run '{state.name}', and scores must not mix."
            ' Start a new run, or add changed_task="keep" if it scores as before.'
        )
    outside = launch.Outside(open_evaluator=checker.open)
    return launch.resume(state.name, given, db=db, changed_task="keep", outside=outside)


def finish(launching: Launching, checker: Checker, progress: bool) -> Evolved:
    """The engine gets a thread of its own, as a notebook's has an event loop already.

    With one worker, the function is called on this thread, where its connections and signal handlers work.
    """
    calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
    interrupts: list[Callable[[], object]] = []

    def on_this_thread(call: Callable[[], Any]) -> asyncio.Future[Any]:
        future: Future[Any] = Future()
        calls.put((call, future))
        return asyncio.wrap_future(future)

    async def search() -> Evolved:
        async with launching as engine:
            loop, run = asyncio.get_running_loop(), engine.fold.run
            for leave in (engine.interrupt, engine.abandon):
                interrupts.append(partial(loop.call_soon_threadsafe, leave, "Interrupted."))
            if run.settings.workers == 1:
                checker.in_thread = on_this_thread
            await engine.run(_ProgressBar() if progress else lambda run, records: None)
            return _result(engine.log, run)

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(asyncio.run, search())
        result.add_done_callback(lambda _: calls.put(None))
        while not result.done():
            try:
                _serve(calls.get())
            except KeyboardInterrupt:  # Replies in flight are paid for, so only a second one drops them.
                if interrupts:
                    interrupts.pop(0)()
    if checker.error and result.result().status == "failed":
        raise checker.error
    return result.result()


def _serve(job: tuple[Callable[[], Any], Future[Any]] | None) -> None:
    if job and job[1].set_running_or_notify_cancel():
        call, future = job
        try:
            future.set_result(call())
        except (Exception, SystemExit) as error:
            future.set_exception(error if isinstance(error, Exception) else RuntimeError(f"It called {error!r}."))


def _result(log: Log, run: State) -> Evolved:
    best = run.best
    return Evolved(
        **msgspec.structs.asdict(summarise(run)),
        best_code=as_given(run.texts[best.code], run.texts[run.task.initial]) if best else None,
        test_score=held_out(log, run, best.id).get(TEST) if best else None,
    )


class _ProgressBar:
    """One line that is written over, which a terminal and a notebook both understand."""

    def __init__(self) -> None:
        self._shown = ""
        self._at = -1.0

    def __call__(self, run: State, records: list[Record]) -> None:
        done, limit = max(0, run.usage.proposed - len(run.work)), run.settings.candidate_limit
        filled = BAR * done // max(limit, done, 1) if limit else 0
        bar = f"[{'#' * filled:-<{BAR}}] {done}/{limit}" if limit else f"{done} candidates"
        best = "" if run.best_score is None else f", best {run.best_score:.6g}"
        line = f"{bar}{best}" + f", ${run.usage.cost:.2f}" * bool(run.usage.cost)
        if not run.going or (line != self._shown and run.elapsed >= self._at + 0.1):
            print(f"\r{line:<{len(self._shown)}}", end="" if run.going else "\n", file=sys.stderr, flush=True)
            self._shown, self._at = line, run.elapsed

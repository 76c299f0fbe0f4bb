"""The Python API. docs/python.md describes it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

from ..eventlog.events import Direction
from ..eventlog.listing import RunInfo, list_runs, status_of
from ..eventlog.query import query
from ..eventlog.reader import END, Log
from ..eventlog.records import Record
from ..paths import expanded
from .errors import InputError, unknown
from .loop.engine import Engine
from .loop.replay import replay
from .reports.blame import BlameLine, blame
from .reports.costs import Costs, costs
from .reports.differences import CandidateDiff, RunDiff, diff
from .reports.dossier import Dossier, dossier
from .reports.grep import Match, grep
from .reports.summary import FrontEntry, Summary, front_entries, summarise
from .runs import ask_tell, launch
from .runs import evolve as evolving
from .runs import optimize as optimizing
from .runs.ablation import Ablation, ablate
from .runs.ask_tell import Offer, Verdict
from .runs.evolve import Evolved
from .runs.task_changes import TaskPolicy
from .state.state import State
from .tasks.function import Checker

_T = TypeVar("_T")
_Path = str | Path | None


async def run_async(task: str | Path, **options: Any) -> Summary:
    """Run a search to its end. `options` are those of `evolog run`, and `settings` those of `--set`."""
    async with _start(task, **options) as engine:
        return summarise(await engine.run())


def run(task: str | Path, **options: Any) -> Summary:
    """`run_async`, for code that has no event loop."""
    return _wait(_finish(_start(task, **options)))


def optimize(
    folder: str | Path = ".",
    *,
    db: _Path = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Summary:
    """`options` are those of `evolog optimize`, with `targets` for `--edit`."""
    return _wait(_finish(optimizing.start(expanded(folder), _given(settings, options), db=_path(db), name=name)))


def evolve(
    text: str,
    evaluate: Callable[..., Any],
    *,
    description: str = "",
    direction: Direction = "maximize",
    language: str = "text",
    examples: Iterable[Any] = (),
    holdout: Iterable[Any] = (),
    progress: bool = True,
    db: _Path = None,
    name: str | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Evolved:
    """Search for a text that `evaluate` scores better. With `examples`, it is called as `evaluate(text, example)`."""
    if not isinstance(text, str) or not text.strip():
        raise InputError("`evolve` needs a text to start from.")
    if direction not in get_args(Direction):
        raise unknown("direction", str(direction), get_args(Direction))
    checker = Checker(evaluate, list(examples), list(holdout))
    loaded = checker.task(text, description, direction, language)
    return evolving.finish(
        evolving.starting(loaded, checker, _given(settings, options), _path(db), name), checker, progress
    )


def ask(run: str | None = None, *, db: _Path = None) -> Offer:
    return _wait(ask_tell.ask(run, _path(db)))


def tell(
    path: _Path = None,
    run: str | None = None,
    *,
    code: str | None = None,
    candidate: int | None = None,
    parent: int | None = None,
    note: str = "",
    db: _Path = None,
) -> Verdict:
    """Score a file, a patch or a work tree at `path`, or the text in `code`."""
    source = _path(path) if code is None else code
    if source is None or (path is not None and code is not None):
        raise InputError("Give `tell` either a path or `code`.")
    return _wait(ask_tell.tell(source, run, _path(db), candidate, note, parent))


def resume(
    run: str | None = None,
    *,
    evaluate: Callable[..., Any] | None = None,
    examples: Iterable[Any] = (),
    holdout: Iterable[Any] = (),
    progress: bool = True,
    db: _Path = None,
    changed_task: TaskPolicy = "refuse",
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Summary:
    given, policy = _given(settings, options), _checked(changed_task)
    if evaluate is not None:
        checker = Checker(evaluate, list(examples), list(holdout))
        return evolving.finish(evolving.resuming(run, checker, given, _path(db), policy), checker, progress)
    return _wait(_finish(launch.resume(run, given, db=_path(db), changed_task=policy)))


def fork(
    run: str | None = None,
    at: int | None = None,
    *,
    db: _Path = None,
    name: str | None = None,
    changed_task: TaskPolicy = "refuse",
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> Summary:
    given, policy = _given(settings, options), _checked(changed_task)
    return _wait(_finish(launch.fork(run, at, given, db=_path(db), name=name, changed_task=policy)))


class History:
    """A log, open for reading. Wherever `run` may be left out, it is the latest."""

    def __init__(self, path: _Path = None) -> None:
        self._log = Log(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._log.close()

    def runs(self) -> list[RunInfo]:
        return list_runs(self._log)

    def state(self, run: str | None = None, at: int = END) -> State:
        return replay(self._log, self._log.find_run(run), min(at, END)).run

    def summary(self, run: str | None = None) -> Summary:
        state = self.state(run)
        return summarise(state, status_of(self._log, state.name))

    def candidate(self, number: int, run: str | None = None) -> Dossier:
        return dossier(self._log, self.state(run), number)

    def best(self, run: str | None = None) -> Dossier:
        state = self.state(run)
        if state.best is None:
            raise InputError(f"Run '{state.name}' has no scored candidate.")
        return dossier(self._log, state, state.best.id)

    def grep(self, text: str, run: str | None = None, ignore_case: bool = False) -> list[Match]:
        """Of every run, unless one is named."""
        return grep(self._log, text, run, ignore_case)

    def blame(self, run: str | None = None, candidate: int | None = None) -> list[BlameLine]:
        return blame(self._log, run, candidate)

    def ablate(self, run: str | None = None, candidate: int | None = None, **options: Any) -> Ablation:
        return asyncio.run(ablate(self._log, run, candidate, _given(None, options)))

    def diff(self, one: str, other: str) -> RunDiff | CandidateDiff:
        return diff(self._log, one, other)

    def costs(self, run: str | None = None) -> Costs:
        return costs(self._log, run)

    def front(self, run: str | None = None) -> list[FrontEntry]:
        return front_entries(self.state(run))

    def events(self, run: str | None = None) -> list[Record]:
        return list(self._log.records(self._log.find_run(run)))

    def sql(self, statement: str, parameters: Sequence[object] | dict[str, object] = ()) -> list[dict[str, Any]]:
        return query(self._log, statement, parameters).as_dicts()


def _wait(work: Coroutine[Any, Any, _T]) -> _T:
    """On a thread of its own where this one has an event loop, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


def _start(
    task: str | Path,
    *,
    db: _Path = None,
    name: str | None = None,
    evaluator: _Path = None,
    config: _Path = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> AbstractAsyncContextManager[Engine]:
    given, db, evaluator, config = _given(settings, options), _path(db), _path(evaluator), _path(config)
    return launch.start(str(task), given, db=db, name=name, evaluator=evaluator, config=config)


async def _finish(launching: AbstractAsyncContextManager[Engine]) -> Summary:
    """A first Ctrl-C cancels this task, which then waits for the calls in flight, since they are paid for."""
    async with launching as engine:
        running = asyncio.ensure_future(engine.run())
        try:
            return summarise(await asyncio.shield(running))
        except asyncio.CancelledError:
            if engine.fold.run.flight.calls:
                logging.getLogger("evolog").warning("Waiting for the calls in flight. Ctrl-C again leaves at once.")
            engine.interrupt("Interrupted.")
            await running
            raise


def _given(settings: Mapping[str, Any] | None, options: Mapping[str, Any]) -> dict[str, Any]:
    keys = {"model": "models", "base_url": "model.base_url", "objective": "objectives", "gpu": "task.gpu"}
    given = {key: value for key, value in options.items() if value is not None or key not in ("model", "seed")}
    return {keys.get(key, key): _plain(value) for key, value in {**(settings or {}), **given}.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [str(each) if isinstance(each, Path) else each for each in value]
    return str(value) if isinstance(value, Path) else value


def _checked(changed_task: TaskPolicy) -> TaskPolicy:
    if changed_task not in get_args(TaskPolicy):
        raise unknown("changed_task", str(changed_task), get_args(TaskPolicy))
    return changed_task


def _path(path: _Path) -> Path | None:
    return None if path is None else expanded(path)

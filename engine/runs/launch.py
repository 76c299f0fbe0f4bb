"""Starting, resuming and forking runs. Everything that can be refused is refused before the log is written."""

import os
import platform
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib import metadata
from itertools import count
from pathlib import Path

import msgspec

from ...eventlog import events as ev
from ...eventlog.locks import hold_run
from ...eventlog.reader import Log
from ...eventlog.verify import require_intact
from ...eventlog.writer import Writer
from ..cluster.opening import open_evaluator
from ..config import configure, trust
from ..config.overrides import Overrides, split_task
from ..errors import InputError, SetupError
from ..generators.generator import Sessions, generator_named
from ..loop.engine import Engine
from ..loop.replay import catch_up, replay
from ..loop.snapshots import Snapshots
from ..models.model import Model, ModelError, ModelOptions
from ..models.providers import connect
from ..models.retry import RetryingModel
from ..policies.registry import Plugins
from ..prompts import templates
from ..prompts.calls import require_prices
from ..settings import Settings
from ..state.money import abandoned
from ..tasks.contract import Evaluator, Host, LoadedTask
from .continuation import Plan, continuation
from .preflight import Preflighted
from .task_changes import TaskPolicy

LONGEST_NAME = 200


@dataclass(frozen=True)
class Outside:
    """How a run reaches models and evaluations. A simulation brings its own."""

    connect: Callable[[str, ModelOptions], Model] = connect
    open_evaluator: Callable[[ev.Task, Callable[[ev.TextId], bytes], Host], AbstractAsyncContextManager[Evaluator]] = (
        open_evaluator
    )


REAL = Outside()


@asynccontextmanager
async def start(
    source: str | LoadedTask,
    given: Overrides,
    *,
    db: Path | None = None,
    name: str | None = None,
    evaluator: Path | None = None,
    config: Path | None = None,
    outside: Outside = REAL,
) -> AsyncIterator[Engine]:
    loaded = source if isinstance(source, LoadedTask) else configure.load(source, evaluator, config, given)
    settings, plugins = configure.for_new_run(loaded.settings, split_task(given)[1])
    async with begin(loaded, settings, plugins, db=db, name=name, outside=outside, preflight=True) as engine:
        trust.remember_folder(engine.log, engine.fold.run.name, loaded.task)
        yield engine


@asynccontextmanager
async def begin(
    loaded: LoadedTask,
    settings: Settings,
    plugins: Plugins,
    *,
    db: Path | None = None,
    name: str | None = None,
    outside: Outside = REAL,
    preflight: bool = False,
) -> AsyncIterator[Engine]:
    """A new run under exact settings, which the user already stands behind."""
    if settings.budget != 0:
        validate_generators(loaded, settings)
    plan = Plan(loaded.task, settings, plugins, loaded.notes, loaded.contents, preflight=preflight)
    async with AsyncExitStack() as stack:
        models, terms = _connect(stack, plan, outside)
        log = stack.enter_context(Writer(db))
        agents = await _open_agents(stack, log, plan)
        scorer = await _open_evaluator(stack, log, plan, outside)
        with log.transaction():
            run = _free_name(log, name, loaded.task.name)
            stack.enter_context(hold_run(log.path, run))
            _record(log, run, plan, ev.RunStarted(plan.task, msgspec.to_builtins(settings)), _started(scorer, terms))
        yield _engine(log, Snapshots(log, run), plan, models, scorer, agents)


@asynccontextmanager
async def resume(
    run: str | None,
    given: Overrides,
    *,
    db: Path | None = None,
    changed_task: TaskPolicy = "refuse",
    outside: Outside = REAL,
    told_only: bool = False,
) -> AsyncIterator[Engine]:
    """With `told_only`, the search does not go on, and no model is needed."""
    async with AsyncExitStack() as stack:
        log, run = _existing(stack, db, run)
        stack.enter_context(hold_run(log.path, run))
        snapshots = Snapshots(log, run)
        state = catch_up(log, snapshots).run
        plan = continuation(log, state, given, changed_task)
        models, terms = ({}, {}) if told_only else _connect(stack, plan, outside)
        agents = None if told_only else await _open_agents(stack, log, plan)
        scorer = await _open_evaluator(stack, log, plan, outside)
        with log.transaction():
            _record(log, run, plan, *abandoned(state), _started(scorer, terms, told_only), *plan.changes)
        yield _engine(log, snapshots, plan, models, scorer, agents)


@asynccontextmanager
async def fork(
    source: str | None,
    at: int | None,
    given: Overrides,
    *,
    db: Path | None = None,
    name: str | None = None,
    changed_task: TaskPolicy = "refuse",
    outside: Outside = REAL,
) -> AsyncIterator[Engine]:
    """The history is copied, its texts shared, so that a fork reads and replays like any other run."""
    async with AsyncExitStack() as stack:
        log, source = _existing(stack, db, source)
        last = log.span(source)[1]
        if at is not None and at > last:
            raise InputError(f"Run '{source}' has no event {at}. Its last is {last}.")
        at = last if at is None else at
        require_intact(log, source, until=at)  # The copies get new hashes, which would hide any damage.
        plan = continuation(log, replay(log, source, at).run, given, changed_task)
        models, terms = _connect(stack, plan, outside)
        agents = await _open_agents(stack, log, plan)
        scorer = await _open_evaluator(stack, log, plan, outside)
        with log.transaction():
            run = _free_name(log, name, f"{source}-fork")
            stack.enter_context(hold_run(log.path, run))
            log.copy_events(log, source, run, at, as_fork=True)
            _record(log, run, plan, ev.RunForked(source, at), _started(scorer, terms), *plan.changes)
        yield _engine(log, Snapshots(log, run), plan, models, scorer, agents)


def _existing(stack: AsyncExitStack, db: Path | None, run: str | None) -> tuple[Writer, str]:
    with Log(db) as reader:  # A writer would create a log that is not there.
        run = reader.find_run(run)
    return stack.enter_context(Writer(db)), run


def validate_generators(loaded: LoadedTask, settings: Settings) -> None:
    """A generator that reads prompts can start from nothing, and the others can then build on its programs."""
    for name in () if settings.prompted else settings.models:
        generator_named(name).validate(loaded)


def connect_model(
    stack: AsyncExitStack, name: str, settings: Settings, outside: Outside
) -> tuple[RetryingModel, ev.ModelTerms]:
    options = settings.model_options(name)
    try:
        model = outside.connect(name, options)
    except ModelError as error:
        raise SetupError(str(error)) from error
    stack.push_async_callback(model.aclose)
    return RetryingModel(model, options.patience), model.terms


def _connect(
    stack: AsyncExitStack, plan: Plan, outside: Outside
) -> tuple[dict[str, RetryingModel], dict[str, ev.ModelTerms]]:
    settings, models, terms = plan.settings, {}, {}
    templates.check(plan.task, plan.contents)
    for name in settings.language_models:
        models[name], terms[name] = connect_model(stack, name, settings, outside)
    require_prices(settings, terms)
    return models, terms


async def _open_agents(stack: AsyncExitStack, log: Log, plan: Plan) -> Sessions | None:
    if not plan.settings.coder:
        return None
    from ..generators.agent.sessions import open_agents  # It loads aiohttp.

    return await stack.enter_async_context(open_agents(plan.task, _reader(log, plan), plan.settings))


async def _open_evaluator(stack: AsyncExitStack, log: Log, plan: Plan, outside: Outside) -> Evaluator:
    read, host = _reader(log, plan), configure.host_of(plan.settings)
    evaluator = await stack.enter_async_context(outside.open_evaluator(plan.task, read, host))
    is_real = outside.open_evaluator is open_evaluator
    return Preflighted(evaluator, plan.task, read) if plan.preflight and is_real else evaluator


def _reader(log: Log, plan: Plan) -> Callable[[ev.TextId], bytes]:
    return lambda key: plan.contents[key] if key in plan.contents else log.texts.raw(key)


def _free_name(log: Log, name: str | None, stem: str) -> str:
    if name is None:
        taken = set(log.run_names())
        return next(each for number in count(1) if (each := f"{stem}-{number}") not in taken)
    if not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME:
        raise InputError(f"A run's name must be printable text of 1 to {LONGEST_NAME} characters.")
    if log.has_run(name):
        raise InputError(f"There is already a run '{name}'. Resume it, or choose another --name.")
    return name


def _started(scorer: Evaluator, terms: dict[str, ev.ModelTerms], told_only: bool = False) -> ev.EngineStarted:
    versions = {
        "evolog": metadata.version("evolog"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "kernel": platform.release(),
    }
    return ev.EngineStarted(versions, scorer.sandbox, terms, platform.node(), os.getpid(), told_only)


def _record(log: Writer, run: str, plan: Plan, *events: ev.Event) -> None:
    for content in plan.contents.values():
        log.texts.put(content)
    for event in events:
        log.append(run, event)
    trust.remember(log, run, plan.settings)
    if plan.own_folder:
        trust.remember_folder(log, run, plan.task)


def _engine(
    log: Writer,
    saved: Snapshots,
    plan: Plan,
    models: dict[str, RetryingModel],
    scorer: Evaluator,
    agents: Sessions | None,
) -> Engine:
    fold = catch_up(log, saved, plan.plugins)
    engine = Engine(log, fold, saved, models, scorer, agents)
    engine.notes = [*plan.notes, *(note for policy in fold.policies.values() for note in policy.notes(fold.view))]
    return engine

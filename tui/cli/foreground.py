"""Running an engine to its end: in this process, or in one of its own, which has no terminal to lose."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NoReturn

import click
import msgspec

from ...engine.config.overrides import Overrides
from ...engine.loop.engine import Engine, Observer
from ...engine.loop.replay import replay
from ...engine.runs import control
from ...engine.state.state import State
from ...eventlog import events as ev
from ...eventlog.listing import status_of
from ...eventlog.reader import Log
from .background import in_background
from .next_steps import exit_status, say_final_summary
from .output import say
from .progress import Progress
from .signals import on_interrupt, outlive_terminal
from .summary import say_summary


class Started(msgspec.Struct, frozen=True):
    run: str
    notes: list[str]


def detach(launching: AbstractAsyncContextManager[Engine]) -> Started:
    """Returns once the run has started. If it cannot, this exits as the engine did, with what the engine said."""

    def work(tell: Callable[[Started], None]) -> None:
        run_engine(launching, lambda engine: tell(Started(engine.fold.run.name, engine.notes)))

    return in_background(work, Started)


def run_to_end(launching: AbstractAsyncContextManager[Engine], db: Path | None, as_json: bool) -> NoReturn:
    progress = Progress(err=as_json)
    run = run_engine(launching, lambda engine: progress.begin(engine.fold.run, engine.notes), progress)
    if not as_json:
        say()
    say_final_summary(run, run.status, db, as_json)
    raise click.exceptions.Exit(exit_status(run, run.status))


def run_engine(
    launching: AbstractAsyncContextManager[Engine],
    started: Callable[[Engine], None],
    observe: Observer = lambda run, records: None,
) -> State:
    async def run() -> State:
        async with launching as engine:
            on_interrupt(engine.interrupt, engine.abandon)
            started(engine)
            return await engine.run(observe)

    outlive_terminal()
    return asyncio.run(run())


def resume_in_place(db: Path | None, name: str | None, given: Overrides, rescore: bool, as_json: bool) -> bool:
    """Deal with a run that needs no new engine: one that is live, or finished and given nothing new."""
    with Log(db) as log:
        name = log.find_run(name)
        status = status_of(log, name)
        if not any(log.records(name, types=[ev.EngineStarted.type])):
            return False  # It was imported, as launching says.
        if status in ("running", "paused"):
            if rescore or not (given or status == "paused"):
                return False  # Launching says that the run is taken.
            if given:
                control.change_limits(db, name, given)
            if status == "paused":
                control.unpause(db, name)
        elif status == "finished" and not given and not rescore:
            say(f"Run '{name}' has finished. To go on, raise the limit that ended it, such as --budget.", err=True)
        else:
            return False
        say_summary(replay(log, name).run, as_json)
    return True

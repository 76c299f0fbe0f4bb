"""Running an engine in this process, to its end."""

import asyncio
import shlex
import signal
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import click

from ...engine import control
from ...engine.loop import Engine
from ...engine.overrides import Overrides
from ...engine.replay import replay
from ...engine.state import State
from ...eventlog.listing import status_of
from ...eventlog.reader import Log, default_path
from .output import say
from .progress import Progress
from .summary import say_summary

_EXIT = {"failed": 1, "interrupted": 130}


def run_to_end(launching: AbstractAsyncContextManager[Engine], as_json: bool) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # A dropped connection must not end a run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run, db = asyncio.run(_run(launching, Progress(err=as_json)))
    if not as_json:
        say()
    say_summary(run, as_json)
    where = shlex.quote(run.name) + (f" --db {shlex.quote(str(db))}" if db != default_path().resolve() else "")
    if run.status == "failed":
        say(f"Error: {run.reason}\nOnce that is mended: evolog resume {where}", err=True)
    elif run.status == "interrupted":
        say(f"\nTo go on: evolog resume {where}", err=True)
    elif run.best and not as_json:
        say(f"\nThe best program: evolog best {where}")
    raise click.exceptions.Exit(_EXIT.get(run.status, 0))


async def _run(launching: AbstractAsyncContextManager[Engine], progress: Progress) -> tuple[State, Path]:
    async with launching as engine:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, engine.interrupt, f"Got {number.name}.")
        progress.begin(engine.fold.run, engine.notes)
        return await engine.run(progress), engine.log.path


def resume_in_place(db: Path | None, name: str | None, given: Overrides, rescore: bool, as_json: bool) -> bool:
    """Deal with a run that needs no new engine: one that is live, or finished and given nothing new."""
    with Log(db) as log:
        name = log.find_run(name)
        status = status_of(log, name)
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

"""`run`, `resume` and `fork`."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from ...engine.errors import InputError
from ...eventlog.reader import Log
from . import options
from .output import say
from .watching import open_screen, plain_option, wants_screen

if TYPE_CHECKING:
    from ...engine.config.overrides import Overrides
    from ...engine.loop.engine import Engine
    from ...engine.runs.task_changes import TaskPolicy

detach_option = click.option("--detach", is_flag=True, help="Leave it running in the background.")
name_option = click.option("--name", metavar="NAME", help="The new run's name.")


@click.command()
@options.task_arguments
@options.run_options
@name_option
@plain_option
@detach_option
@options.common
def run(
    task: str,
    evaluator: Path | None,
    config: Path | None,
    name: str | None,
    plain: bool,
    detach: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Start a run.

    TASK is a folder or a bundled task's name; with EVALUATOR, it is the initial program.
    """
    from ...engine.runs import launch

    given = options.overrides(flags)
    launching = launch.start(task, given, db=db, name=name, evaluator=evaluator, config=config)
    carry_out(noting(launching, given), db, plain, detach, as_json)


@click.command()
@options.a_run
@options.run_options
@options.changed_task
@plain_option
@detach_option
@options.common
def resume(
    run: str | None,
    rescore: bool,
    keep_task: bool,
    plain: bool,
    detach: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Go on with a run. Budgets are totals."""
    from ...engine.runs import launch
    from .foreground import resume_in_place

    given, policy = options.overrides(flags), _task_policy(rescore, keep_task)
    if not resume_in_place(db, run, given, rescore, as_json):
        carry_out(noting(launch.resume(run, given, db=db, changed_task=policy), given), db, plain, detach, as_json)


@click.command()
@options.a_run
@click.option(
    "--at", type=click.IntRange(1, 2**62), metavar="SEQ", help="The last event to share. Default: the latest."
)
@options.run_options
@options.changed_task
@name_option
@plain_option
@detach_option
@options.common
def fork(
    run: str | None,
    at: int | None,
    rescore: bool,
    keep_task: bool,
    name: str | None,
    plain: bool,
    detach: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Start a run that shares another's history up to an event."""
    from ...engine.runs import launch

    given, policy = options.overrides(flags), _task_policy(rescore, keep_task)
    launching = launch.fork(run, at, given, db=db, name=name, changed_task=policy)
    carry_out(noting(launching, given), db, plain, detach, as_json)


@asynccontextmanager
async def noting(launching: "AbstractAsyncContextManager[Engine]", given: "Overrides") -> "AsyncIterator[Engine]":
    from ...engine.config.overrides import without_effect

    async with launching as engine:
        engine.notes += without_effect(given, engine.fold.run.settings)
        yield engine


def carry_out(
    launching: "AbstractAsyncContextManager[Engine]", db: Path | None, plain: bool, detach: bool, as_json: bool
) -> NoReturn:
    """With the TUI, the engine runs apart from it, so that nothing that befalls the terminal can end the run."""
    from . import foreground, next_steps

    if not detach and (not wants_screen(plain, as_json)):
        foreground.run_to_end(launching, db, as_json)
    started = foreground.detach(launching)
    with Log(db) as log:
        if detach:
            for note in started.notes:
                say(f"Note: {note}", err=True)
            status = next_steps.say_where_it_stands(log, started.run, db, as_json)
        else:
            status = open_screen(log, started.run, db, started.notes)
    raise click.exceptions.Exit(status)


def _task_policy(rescore: bool, keep_task: bool) -> "TaskPolicy":
    if rescore and keep_task:
        raise InputError("Give either --rescore or --keep-task.")
    return "rescore" if rescore else "keep" if keep_task else "refuse"

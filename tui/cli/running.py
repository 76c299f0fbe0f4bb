"""`run`, `resume` and `fork`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from . import options

if TYPE_CHECKING:
    from ...engine.task_changes import TaskPolicy

_plain = click.option("--plain", is_flag=True, help="Print progress as plain lines.")
_name = click.option("--name", metavar="NAME", help="The new run's name.")


@click.command()
@options.task_arguments
@options.run_options
@_name
@_plain
@options.common
def run(
    task: str,
    evaluator: Path | None,
    config: Path | None,
    name: str | None,
    plain: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Start a run.

    TASK is a folder or a bundled task's name; with EVALUATOR, it is the initial program.
    """
    from ...engine import launch
    from .foreground import run_to_end

    run_to_end(
        launch.start(task, options.overrides(flags), db=db, name=name, evaluator=evaluator, config=config), as_json
    )


@click.command()
@options.a_run
@options.run_options
@options.changed_task
@_plain
@options.common
def resume(
    run: str | None, rescore: bool, keep_task: bool, plain: bool, db: Path | None, as_json: bool, **flags: Any
) -> None:
    """Go on with a run. Budgets are totals."""
    from ...engine import launch
    from .foreground import resume_in_place, run_to_end

    given, policy = options.overrides(flags), _task_policy(rescore, keep_task)
    if not resume_in_place(db, run, given, rescore, as_json):
        run_to_end(launch.resume(run, given, db=db, changed_task=policy), as_json)


@click.command()
@options.a_run
@click.option(
    "--at", type=click.IntRange(1, 2**62), metavar="SEQ", help="The last event to share. Default: the latest."
)
@options.run_options
@options.changed_task
@_name
@_plain
@options.common
def fork(
    run: str | None,
    at: int | None,
    rescore: bool,
    keep_task: bool,
    name: str | None,
    plain: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Start a run that shares another's history up to an event."""
    from ...engine import launch
    from .foreground import run_to_end

    policy = _task_policy(rescore, keep_task)
    run_to_end(launch.fork(run, at, options.overrides(flags), db=db, name=name, changed_task=policy), as_json)


def _task_policy(rescore: bool, keep_task: bool) -> "TaskPolicy":
    if rescore and keep_task:
        raise InputError("Give either --rescore or --keep-task.")
    return "rescore" if rescore else "keep" if keep_task else "refuse"

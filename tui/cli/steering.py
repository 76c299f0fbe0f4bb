"""`pause`, `stop` and `hint`."""

from pathlib import Path

import click

from ...engine.reports.shell_commands import command
from . import options
from .output import say, say_json


@click.command()
@options.a_run
@options.common
def pause(run: str | None, db: Path | None, as_json: bool) -> None:
    """Let a live run finish its work in flight, and start no more."""
    from ...engine.runs import control

    run = control.pause(db, run)
    _confirm(run, "paused", f"is paused. To go on: {command(db, 'resume', run)}", as_json)


@click.command()
@options.a_run
@options.common
def stop(run: str | None, db: Path | None, as_json: bool) -> None:
    """End a live run. It can be resumed.

    Replies in flight are waited for, and the winner is checked again. A second `stop` skips both.
    """
    from ...engine.runs import control

    _confirm(
        control.stop(db, run),
        "stopping",
        "will stop once its calls end and its winner is checked. To leave at once, stop it again.",
        as_json,
    )


@click.command(cls=options.TakesText)
@click.argument("text")
@options.a_run
@options.common
def hint(text: str, run: str | None, db: Path | None, as_json: bool) -> None:
    """Give a live run's model advice for the coming prompts.

    It replaces the last hint, and "" withdraws it.
    """
    from ...engine.runs import control

    _confirm(control.hint(db, run, text), "hinted", "has the hint." if text.strip() else "has no hint now.", as_json)


def _confirm(run: str, status: str, sentence: str, as_json: bool) -> None:
    if as_json:
        say_json({"run": run, "status": status})
    else:
        say(f"Run '{run}' {sentence}")

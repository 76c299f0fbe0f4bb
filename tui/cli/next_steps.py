"""What is printed on leaving a run: its summary, and the command that comes next."""

from pathlib import Path

from ...engine.loop.replay import replay
from ...engine.reports.shell_commands import command
from ...engine.state.state import State
from ...eventlog.listing import status_of
from ...eventlog.reader import Log
from .output import say, with_remedy
from .summary import say_summary

EXIT = {"failed": 1, "interrupted": 130}


def say_where_it_stands(log: Log, name: str, db: Path | None, as_json: bool) -> int:
    """Returns the command's exit status."""
    status, run = status_of(log, name), replay(log, name).run
    status = status if run.going else run.status
    say_final_summary(run, status, db, as_json)
    return exit_status(run, status)


def exit_status(run: State, status: str) -> int:
    """A run that went to its end and scored nothing is no success."""
    return EXIT.get(status, int(status == "finished" and run.best is None and bool(run.candidates)))


def say_final_summary(run: State, status: str, db: Path | None, as_json: bool) -> None:
    say_summary(run, as_json, status, with_reason=status != "failed")
    resume, watch, stop, best = (command(db, name, run.name) for name in ("resume", "watch", "stop", "best"))
    if status == "failed":
        say(f"Error: {with_remedy(run.reason, run.settings.python)}\nOnce that is mended: {resume}", err=True)
    elif status == "interrupted":
        say(f"\nTo go on: {resume}", err=True)
    elif as_json:
        return
    elif status in ("running", "paused"):
        say(f"\nIt is {status} in the background.\nTo watch it: {watch}\nTo end it: {stop}")
    elif status == "waiting":
        say(f"\nThe next prompt: {command(db, 'ask', run.name)}")
    elif run.task.format == "repository":
        if run.best is not run.initial:
            say(f"\nThe change, for `git apply` in {run.task.source}: {best} --patch")
    elif run.best and run.best.code:
        say(f"\nThe best program: {best}")

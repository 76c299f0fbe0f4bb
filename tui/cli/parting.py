"""What is printed on leaving a run: its summary, and the command that comes next."""

from pathlib import Path

from ...engine.replay import replay
from ...engine.state import State
from ...eventlog.listing import status_of
from ...eventlog.reader import Log
from .output import run_arguments, say
from .summary import say_summary

EXIT = {"failed": 1, "interrupted": 130}


def say_where_it_stands(log: Log, name: str, db: Path | None, as_json: bool) -> str:
    """Returns its status."""
    status, run = status_of(log, name), replay(log, name).run
    status = status if run.status in ("running", "paused") else run.status
    say_parting(run, status, db, as_json)
    return status


def say_parting(run: State, status: str, db: Path | None, as_json: bool) -> None:
    say_summary(run, as_json, status, with_reason=status != "failed")
    where = run_arguments(run.name, db)
    if status == "failed":
        say(f"Error: {run.reason}\nOnce that is mended: evolog resume {where}", err=True)
    elif status == "interrupted":
        say(f"\nTo go on: evolog resume {where}", err=True)
    elif as_json:
        return
    elif status in ("running", "paused"):
        say(f"\nIt is {status} in the background.\nTo watch it: evolog watch {where}\nTo end it: evolog stop {where}")
    elif run.best and run.best.code:
        say(f"\nThe best program: evolog best {where}")

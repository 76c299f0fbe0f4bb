"""`runs`."""

import time
from pathlib import Path

import click

from ...eventlog.listing import list_runs
from ...eventlog.reader import Log
from .. import text
from . import options
from .output import say_json, say_table


@click.command()
@options.common
def runs(db: Path | None, as_json: bool) -> None:
    """List the runs in the log."""
    with Log(db) as log:
        found = list_runs(log)
    if as_json:
        say_json(found)
        return
    rows = [
        (
            *(each.run, each.task, each.search, text.one_line(", ".join(each.models), 30), each.status),
            *(text.score(each.best_score), each.candidates),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(each.started)),
        )
        for each in found
    ]
    say_table(("run", "task", "search", "models", "status", "best", "candidates", "started"), rows)

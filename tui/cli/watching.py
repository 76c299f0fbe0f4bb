"""`watch`."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from . import options
from .output import say

if TYPE_CHECKING:
    from ...eventlog.reader import Log

POLL = 0.25

plain_option = click.option("--plain", is_flag=True, help="Print progress as plain lines, and open no TUI.")


@click.command()
@options.a_run
@click.option("--read-only", is_flag=True, help="Turn off the keys that steer, resume and fork.")
@plain_option
@options.common
def watch(run: str | None, read_only: bool, plain: bool, db: Path | None, as_json: bool) -> None:
    """Open the TUI on a live or finished run.

    With no terminal, it prints the run's progress until it ends.
    """
    from ...eventlog.reader import Log
    from .next_steps import say_where_it_stands

    with Log(db) as log:
        name = log.find_run(run)
        if wants_screen(plain, as_json):
            open_screen(log, name, db, read_only=read_only)
        else:
            _follow(log, name, as_json)
            say_where_it_stands(log, name, db, as_json)


def wants_screen(plain: bool, as_json: bool) -> bool:
    """Textual draws on standard error, and a job in the background may not take the terminal."""
    if plain or as_json or os.environ.get("TERM") == "dumb" or not all(map(os.isatty, (0, 1, 2))):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # It is not our controlling terminal, so there is no job control to mind.
        return True


def open_screen(log: "Log", name: str, db: Path | None, notes: list[str] | None = None, read_only: bool = False) -> int:
    """Show the TUI, then sum up the run and return the exit status. `notes` come with an engine that we started."""
    from ..app.shell.terminal import show
    from .next_steps import exit_status, say_final_summary, say_where_it_stands

    app, moment = show(log, name, notes, read_only)
    if app.return_code:
        say("The TUI failed. No run is affected, and `evolog watch` opens it again.", err=True)
        sys.exit(1)
    for other in dict.fromkeys(app.frame.started):
        if other != name:
            say_where_it_stands(log, other, db, as_json=False)
            say()
    moment.poll()
    moment.go(None)
    moment.work()
    status = "running" if moment.status == "stopping" else moment.status
    say_final_summary(moment.run, status, db, as_json=False)
    return exit_status(moment.run, status)


def _follow(log: "Log", name: str, as_json: bool) -> None:
    from ...engine.loop.replay import advance, replay
    from .progress import Progress

    if not log.is_live(name):
        return
    fold, progress, live = replay(log, name), Progress(err=as_json), True
    progress.begin(fold.run, [])
    while live:
        time.sleep(POLL)
        live = log.is_live(name)
        records = list(log.records(name, fold.run.seq))
        advance(fold, records)
        progress(fold.run, records)
    say(err=as_json)

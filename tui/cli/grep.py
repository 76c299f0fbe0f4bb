"""`grep`."""

from pathlib import Path

import click

from ...engine.reports import grep as search
from ...eventlog.reader import Log
from .. import text
from . import options
from .output import say, say_json, say_table


@click.command()
@click.argument("wanted", metavar="TEXT")
@options.a_run
@click.option("-i", "--ignore-case", is_flag=True, help="Match capital and small letters alike.")
@options.common
def grep(wanted: str, run: str | None, ignore_case: bool, db: Path | None, as_json: bool) -> None:
    """Find where a text was tried.

    It searches programs, plans, replies and feedback, of every run unless RUN is given. TEXT is literal. Put --
    before one that starts with a dash.
    """
    with Log(db) as log:
        matches = search.grep(log, wanted, run, ignore_case)
    if as_json:
        say_json(matches)
        return
    if not matches:
        say("No program, plan, reply or feedback has that text.", err=True)
        return
    rows = [
        (first.run, _candidates(first.candidate, others), first.where, _excerpt(first.line.strip(), wanted))
        for first, others in search.by_line(matches)
    ]
    say_table(("run", "candidate", "where", "line"), rows)


def _candidates(first: int | None, others: int) -> str:
    """The first that has a line, and how many others kept or repeated it."""
    return f"{'-' if first is None else first}" + f" and {others:,} more" * bool(others)


def _excerpt(line: str, wanted: str) -> str:
    start = max(0, line.lower().find(wanted.strip().lower()) - 40) if len(line) > 120 else 0
    return text.one_line("…" * bool(start) + line[start:], 120)

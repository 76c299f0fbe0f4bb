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
    found: dict[tuple[str, str, str], list[int | None]] = {}
    for match in matches:
        found.setdefault((match.run, match.where, match.line.strip()), []).append(match.candidate)
    rows = [
        (name, _candidates(numbers), where, _excerpt(line, wanted)) for (name, where, line), numbers in found.items()
    ]
    say_table(("run", "candidate", "where", "line"), rows)


def _candidates(numbers: list[int | None]) -> str:
    """The first that has a line, and how many others kept or repeated it."""
    first, *others = dict.fromkeys(numbers)
    return f"{'-' if first is None else first}" + f" and {len(others):,} more" * bool(others)


def _excerpt(line: str, wanted: str) -> str:
    start = max(0, line.lower().find(wanted.strip().lower()) - 40) if len(line) > 120 else 0
    return text.one_line("…" * bool(start) + line[start:], 120)

"""`sql`."""

import csv
import sys
from pathlib import Path

import click

from ...engine.errors import InputError
from ...eventlog.query import QueryCancelled, query
from ...eventlog.reader import END, Log
from ..text import literal
from . import options
from .output import say_json, say_table


@click.command(cls=options.TakesText)
@click.argument("statement", metavar="QUERY")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--at", type=click.IntRange(0, END), metavar="SEQ", help="Query the log as it was at this event.")
@options.common
def sql(statement: str, as_csv: bool, at: int | None, db: Path | None, as_json: bool) -> None:
    """Query the log, read-only. In QUERY, :run is the latest run."""
    if as_csv and as_json:
        raise InputError("Give either --csv or --json.")
    with Log(db) as log:
        try:
            table = query(log, statement, {"run": next(reversed(log.run_names()), None)}, until=at)
        except QueryCancelled:
            raise KeyboardInterrupt from None
    if as_json:
        say_json(table.as_dicts())
    elif as_csv:
        csv.writer(sys.stdout).writerows(map(_cell, row) for row in (table.columns, *table.rows))
    elif table.columns:
        say_table(table.columns, table.rows)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value.hex() if isinstance(value, bytes) else value
    # A spreadsheet would run such a text as a formula.
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + literal(value)

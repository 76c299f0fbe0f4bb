"""Printing. Everything that a command prints passes through here, so that text stays text."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeVar

import click
import msgspec

from ..text import literal

_T = TypeVar("_T")


def say(text: str = "", err: bool = False) -> None:
    click.echo(literal(text), err=err)


def say_json(value: object) -> None:
    """Strict, with null for what is not finite, and in ASCII, so that no control character is left raw."""
    click.echo(json.dumps(json.loads(msgspec.json.encode(value)), indent=2))


def say_fields(fields: Iterable[tuple[str, object]], err: bool = False) -> None:
    shown = [(name, str(value)) for name, value in fields if value not in (None, "")]
    width = max((len(name) for name, _ in shown), default=0) + 2
    for name, value in shown:
        say(f"{name:<{width}}" + value.replace("\n", "\n" + " " * width), err)


def say_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Nothing is cut off: a cell with several lines takes several lines."""
    table = [[_lines(cell) for cell in row] for row in (columns, *rows)]
    widths = [max(_width(line) for row in table for line in row[index]) for index in range(len(columns))]
    table.insert(1, [["-" * min(width, 80)] for width in widths])
    for row in table:
        for depth in range(max(map(len, row), default=0)):
            cells = (cell[depth] if depth < len(cell) else "" for cell in row)
            padded = (cell + " " * (min(width, 80) - _width(cell)) for cell, width in zip(cells, widths, strict=True))
            click.echo("  ".join(padded).rstrip())


def _lines(cell: object) -> list[str]:
    text = "" if cell is None else f"<{len(cell)} bytes>" if isinstance(cell, bytes) else str(cell)
    return literal(text).expandtabs(4).rstrip("\n").split("\n")


def _width(line: str) -> int:
    return len(line) if line.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in line)


def with_remedy(fault: str, python: str) -> str:
    """A traceback does not say which interpreter lacks a package, and it is often not the one that the user expects."""
    if "No module named" not in fault or not python:
        return fault
    return f"{fault.rstrip()}\nThe task runs in {python}. Install the package there, or name another with --python."


def evenly_spaced(items: Sequence[_T], most: int) -> list[_T]:
    """The first, the last, and others at equal steps between them."""
    return [items[place] for place in sorted({round(step * (len(items) - 1) / (most - 1)) for step in range(most)})]

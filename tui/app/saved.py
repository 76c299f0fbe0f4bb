"""Saved queries: evolog's own, and the user's. In either file, each is a `-- title` line and a statement."""

import re
import sqlite3
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from ...engine.errors import InputError
from ...engine.overrides import config_folder

MOST_BYTES = 200_000


def own_file() -> Path:
    return config_folder() / "queries.sql"


def bundled_queries() -> dict[str, str]:
    return _parsed(resources.files("evolog.eventlog").joinpath("queries.sql").read_text(encoding="utf-8"))


def own_queries() -> dict[str, str]:
    """Of two with one title, the later counts."""
    return _parsed(_own_text())


def _own_text() -> str:
    path = own_file()
    try:
        if path.exists() and path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is larger than {MOST_BYTES // 1000} KB. Move some of its queries elsewhere.")
        return path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8: {error}.") from error


def save_query(title: str, sql: str) -> None:
    if not title:
        raise InputError("Give it a title.")
    if not sqlite3.complete_statement(f"{sql}\n;"):
        raise InputError("The query has a quote or a comment that is not closed.")
    path, known = own_file(), _own_text()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(f"{_closing(known)}\n-- {title}\n{sql.strip()}{_closing(sql.strip())}\n")


def _closing(sql: str) -> str:
    """What ends the last statement, even after a comment."""
    if not sql.strip() or sqlite3.complete_statement(sql):
        return ""
    return ";" if sqlite3.complete_statement(f"{sql};") else "\n;"


def _parsed(content: str) -> dict[str, str]:
    queries: dict[str, str] = {}
    for statement in _statements(content):
        title, body = re.fullmatch(r"(?:--(.*)\n)?((?s:.*))", statement).groups()  # type: ignore[union-attr]
        queries[(title or "").strip() or " ".join(body.split())] = body.strip()
    return queries


def _statements(content: str) -> Iterator[str]:
    statement = ""
    for row in content.splitlines(keepends=True):
        statement += row
        if ";" in row and sqlite3.complete_statement(statement):
            yield statement.strip()
            statement = ""
    if any(row.strip() and not row.lstrip().startswith("--") for row in statement.splitlines()):
        yield statement.strip()

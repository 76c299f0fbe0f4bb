"""Saved queries: evolog's own, and the user's. In either file, each is a `-- title` line and a statement."""

import re
import sqlite3
from importlib import resources
from itertools import takewhile
from pathlib import Path

from ....engine.errors import InputError
from ....paths import config_folder

SCHEMA = {
    "Views and their columns": """SELECT m.name, group_concat(c.name, ', ') AS columns
FROM sqlite_master AS m, pragma_table_info(m.name) AS c
WHERE m.type = 'view' OR m.name IN ('events', 'texts')
GROUP BY m.name;"""
}
_STATEMENT = re.compile(
    r"""(?: '[^']*'? | "[^"]*"? | `[^`]*`? | \[[^\]]*\]? | --.* | /\*(?s:.*?)(?:\*/|\Z) | [^;] )++
    (?: ; (?:[ \t]*--.*)? )?""",
    re.VERBOSE,
)
"""Up to a semicolon that is in no quote or comment, with any comment on the same line."""


def user_file() -> Path:
    return config_folder() / "queries.sql"


def bundled_queries() -> dict[str, str]:
    return _parsed(resources.files("evolog.eventlog").joinpath("queries.sql").read_text(encoding="utf-8"))


def user_queries() -> dict[str, str]:
    """Of two with one title, the later counts."""
    return _parsed(_user_text())


def _user_text() -> str:
    path = user_file()
    try:
        content = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8: {error}.") from error
    if "\0" in content:
        raise InputError(f"{path} holds a NUL character. Save it as UTF-8 text.")
    return content


def save_query(title: str, sql: str) -> None:
    if not title:
        raise InputError("Give it a title.")
    if not sqlite3.complete_statement(f"{sql}\n;"):
        raise InputError("The query has a quote or a comment that is not closed.")
    path, known = user_file(), _user_text()
    entry = f"{_closing(known)}\n-- {title}\n{sql.strip()}{_closing(sql.strip())}\n"
    if len(_parsed(sql)) != 1:
        raise InputError("A saved query is one statement.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(entry)


def _closing(sql: str) -> str:
    """What ends the last statement, even after a comment."""
    if not sql.strip() or sqlite3.complete_statement(sql):
        return ""
    return ";" if sqlite3.complete_statement(f"{sql};") else "\n;"


def _parsed(content: str) -> dict[str, str]:
    """Of several paragraphs of comment before a statement, the last begins with its title."""
    queries: dict[str, str] = {}
    for statement in _STATEMENT.findall(content):
        rows = statement.strip().split("\n")
        preface = [*takewhile(lambda row: not row or row.startswith("--"), map(str.strip, rows))]
        if "".join(rows[len(preface) :]).strip("; "):
            titles = [index for index, row in enumerate(preface) if row and not (index and preface[index - 1])]
            title, start = (preface[titles[-1]].strip("-"), titles[-1] + 1) if titles else ("", 0)
            body = "\n".join(rows[start:]).strip()
            queries[" ".join((title.strip() or body).split())] = body
    return queries

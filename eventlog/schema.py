"""The file's format, and how a file gets to it."""

import re
import sqlite3
from importlib import resources
from pathlib import Path

from .errors import WrongLog

APPLICATION_ID = 0x45564C47  # "EVLG"

MIGRATIONS = ("format-1.sql",)
"""Script N takes a file from format N - 1 to format N. None may rewrite an event."""

_DEFINITION = re.compile(r"^(?P<sql>CREATE (?P<kind>\w+) (?P<name>\w+).*?);$", re.MULTILINE | re.DOTALL)


def script(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _definitions() -> list[re.Match[str]]:
    """The `kind`, `name` and `sql` of each derived table, index and view."""
    return list(_DEFINITION.finditer(script("derived.sql")))


def supply_views(connection: sqlite3.Connection, always: bool = False) -> None:
    """Give a reader temporary views, where the file's own are missing or from another version of evolog."""
    present = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE type = 'view'")}
    for view in _definitions():
        if view["kind"] == "VIEW" and (always or view["sql"] not in present):
            connection.execute(view["sql"].replace("CREATE", "CREATE TEMP", 1))


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """The file's format version, or 0 if it is empty. Refuses a file that is not ours to touch."""
    application, version, objects = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchall()[0]
    if application != APPLICATION_ID and objects:
        raise WrongLog(f"{path} is another program's database, not an evolog log. Name another file with --db.")
    if version > len(MIGRATIONS):
        raise WrongLog(f"{path} has format {version}, from a newer evolog. Upgrade evolog to open it.")
    return int(version)


def bring_up_to_date(connection: sqlite3.Connection, path: Path) -> None:
    """Create or migrate the tables, and rebuild what is derived if this evolog defines it differently."""
    version = format_of(connection, path)
    connection.execute("PRAGMA journal_mode = WAL").fetchall()
    for number, name in enumerate(MIGRATIONS[version:], version + 1):
        marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number};"
        connection.executescript(f"BEGIN IMMEDIATE; {script(name)} {marks} COMMIT;")

    # SQLite keeps each definition as it was written, so a missing or outdated one shows by comparison.
    present = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master")}
    for definition in _definitions():
        if definition["sql"] not in present:
            drop = f"DROP {definition['kind']} IF EXISTS {definition['name']}"
            connection.executescript(f"BEGIN IMMEDIATE; {drop}; {definition['sql']}; COMMIT;")

"""The file's format, and how a file gets to it."""

import logging
import re
import sqlite3
from functools import cache
from importlib import resources
from pathlib import Path

from .errors import LogError, WrongLog

APPLICATION_ID = 0x45564C47  # "EVLG"
FORMAT = 2

_MARKS = ("application_id", "user_version")
_TABLES, _DERIVED = "tables.sql", "derived.sql"
_TRIGGERS = """SELECT name, sql FROM sqlite_master
    WHERE lower(type) = 'trigger' AND lower(tbl_name) IN ('events', 'texts', 'snapshots')"""
_DEFINITION = re.compile(r"^(?P<sql>CREATE (?P<kind>\w+) (?P<name>\w+).*?);$", re.MULTILINE | re.DOTALL)


def script(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def _definitions(*scripts: str) -> list[re.Match[str]]:
    """The `kind`, `name` and `sql` of each table, trigger, index and view."""
    return [found for name in scripts for found in _DEFINITION.finditer(script(name))]


def _present(connection: sqlite3.Connection) -> set[str]:
    """SQLite keeps each definition as it was written, so a missing or changed one shows by comparison."""
    return {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master")}


def has_snapshots(connection: sqlite3.Connection) -> bool:
    return next(each["sql"] for each in _definitions(_DERIVED) if each["name"] == "snapshots") in _present(connection)


def create_temp_views(connection: sqlite3.Connection, until: int | None = None) -> None:
    """Give a reader temporary views, where the file's own are missing or from another version of evolog.

    With `until`, they hide all of the file's own, and show the log as it was at that event.
    """
    present = _present(connection) if until is None else set()
    if until is not None:
        connection.execute(f"CREATE TEMP VIEW events AS SELECT * FROM main.events WHERE +seq <= {until:d}")
    for view in _definitions(_DERIVED):
        if view["kind"] == "VIEW" and view["sql"] not in present:
            connection.execute(view["sql"].replace("CREATE", "CREATE TEMP", 1))


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """The file's format version, or 0 if it is empty. Refuses a file that is not ours to touch."""
    try:
        present = _present(connection)  # First, since a writer commits the tables and the marks together.
    except UnicodeError as error:
        raise LogError(f"{path} is damaged: its list of tables cannot be read. Restore a copy.") from error
    application, version = (connection.execute(f"PRAGMA {mark}").fetchall()[0][0] for mark in _MARKS)
    if application != APPLICATION_ID and present:
        raise WrongLog(f"{path} is another program's database, not an evolog log. Name another file with --db.")
    if version > FORMAT:
        raise WrongLog(f"{path} has format {version}, from a newer evolog. Upgrade evolog to open it.")
    # A view in a table's place could answer anything, or never.
    tables = {each["sql"] for each in _definitions(_TABLES) if each["kind"] == "TABLE"}
    if present and not (version > 0 and tables <= present):
        raise LogError(f"{path} is damaged: its tables are not those that evolog made. Restore a copy.")
    return int(version) if present else 0


def upgrade(connection: sqlite3.Connection, path: Path) -> None:
    """Create or migrate the tables, and rebuild what is derived if this evolog defines it differently."""
    version, definitions = format_of(connection, path), _definitions(_TABLES, _DERIVED)
    for name, sql in connection.execute(_TRIGGERS).fetchall():
        if sql not in (each["sql"] for each in definitions):
            raise LogError(
                f"{path} has a trigger, {name!r:.80}, that evolog did not make and would set off by writing."
                " Drop it, or name another file with --db."
            )
    connection.execute("PRAGMA journal_mode = WAL").fetchall()
    if not version:
        marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
        connection.executescript(f"BEGIN IMMEDIATE; {script(_TABLES)} {marks} COMMIT;")
    elif version < FORMAT:
        from .migrations import migrate

        migrate(connection, version)
        logging.getLogger("evolog").warning(f"Upgraded {path} to format {FORMAT}. An older evolog cannot open it now.")

    present = _present(connection)
    for definition in definitions:
        if definition["sql"] not in present and definition["name"] not in ("events", "texts"):
            drop = f"DROP {definition['kind']} IF EXISTS {definition['name']}"
            connection.executescript(f"BEGIN IMMEDIATE; {drop}; {definition['sql']}; COMMIT;")

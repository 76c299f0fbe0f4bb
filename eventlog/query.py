"""SQL that users type. It can read the log and do nothing else."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from sys import getsizeof
from typing import Any

from .errors import WrongLog
from .reader import Log, connect_read_only
from .schema import create_temp_views

MAX_BYTES = 512 << 20
"""Of an answer, as Python holds it."""
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info", "integrity_check"}


class QueryCancelled(Exception):
    pass


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def as_dicts(self) -> list[dict[str, Any]]:
        """A column name that repeats gets a number, so that no value is lost."""
        names: list[str] = []
        for column in self.columns:
            names.append(column if column not in names else f"{column}:{len(names) + 1}")
        return [dict(zip(names, row, strict=True)) for row in self.rows]


def query(
    log: Log,
    sql: str,
    parameters: Sequence[object] | dict[str, object] = (),
    until: int | None = None,
) -> Table:
    """Run one statement on a connection of its own, so that it may run in any thread."""
    with closing(connect(log.path, until)) as connection, query_errors(log):
        connection.set_progress_handler(lambda: False, 10_000)  # Lets Python see Ctrl-C.
        cursor = connection.execute(sql, parameters)
        return Table([column[0] for column in cursor.description or ()], cursor.fetchall())


def connect(path: Path, until: int | None = None) -> sqlite3.Connection:
    """For one statement, whose answer it limits in size. With `until`, it sees the log as it was at that event."""
    connection = connect_read_only(path)
    create_temp_views(connection, until)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BYTES // 2)
    connection.set_authorizer(_authorise)
    size = 0

    def measured(_: sqlite3.Cursor, row: tuple[Any, ...]) -> tuple[Any, ...]:
        nonlocal size
        size += sum(map(getsizeof, row), getsizeof(row))
        if size > MAX_BYTES:
            raise MemoryError
        return row

    connection.row_factory = measured
    return connection


@contextmanager
def query_errors(log: Log) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise WrongLog(
            f"The answer takes more than {MAX_BYTES >> 20} MiB. Ask for less with WHERE or LIMIT, or use sqlite3,"
            " which prints rows as it finds them."
        ) from error
    except (sqlite3.Error, UnicodeError, OverflowError) as error:
        cause = getattr(error, "sqlite_errorcode", None)
        if cause == sqlite3.SQLITE_INTERRUPT:
            raise QueryCancelled from error
        if cause in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
            raise WrongLog("The log is read-only here: only SELECT is allowed.") from error
        tables = log.rows("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
        names = ", ".join(name for (name,) in tables if not name.startswith("sqlite_"))
        raise WrongLog(f"SQL error: {error}." + f" There are: {names}." * ("such table" in str(error))) from error


def _authorise(action: int, subject: str | None, *_: object) -> int:
    # Opening json_each reports an update of sqlite_master, which the read-only connection could not make.
    harmless = (action, subject) == (sqlite3.SQLITE_UPDATE, "sqlite_master")
    reads = action in _READS or (action == sqlite3.SQLITE_PRAGMA and subject in _PRAGMAS)
    return sqlite3.SQLITE_OK if reads or harmless else sqlite3.SQLITE_DENY

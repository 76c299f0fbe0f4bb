"""Reading a log. A reader takes no lock and leaves no cursor open, so it never holds up a writer."""

import logging
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Self

from ..paths import expanded
from .errors import LogError, WrongLog, damage
from .locks import is_held
from .permissions import may_create_side_files, side_file, wal_size
from .records import LATEST_TIME, UNREADABLE, Record, decoder
from .schema import create_temp_views, format_of, has_snapshots
from .texts import Texts

END = 2**63 - 1
"""A sequence number after every other."""
_EVENTS = "SELECT seq, time, type, version, data FROM events"


def resolved(path: str | Path | None) -> Path:
    """The log that is meant: the one named, else $EVOLOG_DB, else ./evolog.db."""
    return expanded(path or os.environ.get("EVOLOG_DB") or "evolog.db").resolve()


@contextmanager
def sqlite_errors(path: Path) -> Iterator[None]:
    """Say what SQLite's errors mean for the user."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        cause = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if cause == sqlite3.SQLITE_NOTADB:
            raise WrongLog(f"{path} is not an evolog log. Name another file with --db.") from error
        if cause == sqlite3.SQLITE_CORRUPT or str(error).startswith(("Could not decode", "malformed JSON")):
            raise LogError(f"{path} is damaged ({error!s:.80}). Restore a copy, or try sqlite3's .recover.") from error
        if cause in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise LogError(
                f"Cannot write to {path}: {error}. Free some disk space, then `evolog resume`;"
                " everything committed so far is safe."
            ) from error
        raise LogError(f"Cannot use {path}: {error}.") from error


def read_only_uri(path: Path) -> str:
    """SQLite creates the -wal and -shm files of a closed log even to read it, unless it is opened as immutable."""
    if not path.is_file():
        raise WrongLog(f"There is no log at {path}. Start one with `evolog run`, or name one with --db.")
    wal = side_file(path, "wal")
    uses_wal = os.access(wal, os.R_OK) if wal.exists() else may_create_side_files(path)
    if not os.access(path, os.R_OK) or (not uses_wal and wal_size(path)):
        raise WrongLog(f"You may not read {path}. Its owner can share it: chmod -R g+rX {path.name}*")
    return f"{path.as_uri()}?{'mode=ro' if uses_wal else 'immutable=1'}"


def connect_read_only(path: Path) -> sqlite3.Connection:
    uri = read_only_uri(path)
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    return connection


def _check_copy(connection: sqlite3.Connection, path: Path) -> None:
    """An engine's first commit reaches the main file at once, so a copy of that file shows the run as unfinished."""
    for (run,) in connection.execute("SELECT run FROM runs WHERE status IN ('running', 'paused')").fetchall():
        _warn_once(
            f"{path} is a copy that was made before run {run!r} had ended, and may lack its last events."
            " To have them all, copy the log with its -wal file once the engine is gone."
        )


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("evolog").warning(message)


class Log:
    """A log file, open for reading. With `until`, it reads as it was at that event."""

    def __init__(self, path: str | Path | None = None, until: int | None = None) -> None:
        self.path, self.until = resolved(path), until
        with sqlite_errors(self.path):
            self.connection = self._connect()
        self.texts = Texts(self.connection)

    def _connect(self) -> sqlite3.Connection:
        connection = connect_read_only(self.path)
        if not format_of(connection, self.path):
            raise WrongLog(f"{self.path} is empty. Start a run with `evolog run`.")
        connection.text_factory = str
        create_temp_views(connection, self.until)
        if not wal_size(self.path) and not side_file(self.path, "locks").exists():
            with suppress(sqlite3.DatabaseError):  # `verify` must still open a damaged log.
                _check_copy(connection, self.path)
        return connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with sqlite_errors(self.path):
            return self.connection.execute(sql, parameters).fetchall()

    def pages(self, sql: str, parameters: Sequence[object], after: int = 0, size: int = 2000) -> Iterator[list[Any]]:
        """The rows of a query that ends in `KEY > ? ORDER BY KEY` and selects that key first, some at a time."""
        while page := self.rows(f"{sql} LIMIT {size}", (*parameters, after)):
            yield page
            if len(page) < size:
                return
            if page[-1][0] <= after:
                raise damage("its rows are out of order")
            after = page[-1][0]

    def run_names(self) -> list[str]:
        """Oldest first."""
        return [str(run) for (run,) in self.rows("SELECT run FROM events WHERE type = 'run_started' ORDER BY +seq")]

    def has_run(self, name: str) -> bool:
        storable = name.encode(errors="replace").decode() == name
        return storable and bool(self.rows("SELECT 1 FROM events WHERE run = ? AND type = 'run_started'", (name,)))

    def find_run(self, name: str | None = None) -> str:
        """The run of that name, or the latest."""
        if name is not None and self.has_run(name):
            return name
        names = self.run_names()
        if not names:
            raise WrongLog(f"{self.path} holds no run yet. Start one with `evolog run`.")
        if name is None:
            return names[-1]
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        raise WrongLog(f"{self.path} has no run '{name}'. Did you mean '{nearest}'? `evolog runs` lists them.")

    def is_live(self, run: str) -> bool:
        return is_held(self.path, run)

    def last_seq(self) -> int:
        """Of any run. 0 in an empty log."""
        return int(self.rows("SELECT coalesce(max(seq), 0) FROM events")[0][0])

    def span(self, run: str) -> tuple[int, int]:
        """The sequence numbers of the run's first and last events."""
        first, last = self.rows(
            "SELECT (SELECT min(seq) FROM events WHERE run = ?1), (SELECT max(seq) FROM events WHERE run = ?1)",
            (run,),
        )[0]
        if not (isinstance(first, int) and isinstance(last, int)):
            raise damage(f"the events of run '{run}' are lost")
        return first, last

    def records(self, run: str, after: int = 0, until: int = END, types: Collection[str] = ()) -> Iterator[Record]:
        """The run's events with `after` < seq <= `until`, in order; only those of `types`, if any are given."""
        only = f"AND type IN ({', '.join('?' * len(types))})" if types else ""
        select = f"{_EVENTS} WHERE run = ? AND seq <= ? {only} AND seq > ? ORDER BY seq"
        for page in self.pages(select, (run, until, *types), after):
            yield from _decoded(page)

    def about(self, run: str, candidate: int, until: int = END) -> list[Record]:
        """Every event that concerns one candidate."""
        return self.select("run = ? AND candidate = ? AND +seq <= ? ORDER BY +seq", (run, candidate, until))

    def select(self, where: str, parameters: Sequence[object] = ()) -> list[Record]:
        return _decoded(self.rows(f"{_EVENTS} WHERE {where}", parameters))

    def snapshots(self, run: str, shape: str, until: int = END) -> Iterator[tuple[str, bytes]]:
        """The saved states of that shape up to `until`, oldest first, each with the hash of its last event."""
        select = (
            "SELECT saved.seq, hash, coalesce(CAST(state AS BLOB), x'') FROM snapshots AS saved CROSS JOIN events"
            " USING (seq) WHERE saved.run = ? AND shape = ? AND saved.seq <= ? AND saved.seq > ? ORDER BY saved.seq"
        )
        with sqlite_errors(self.path):
            if not has_snapshots(self.connection):
                return
        for page in self.pages(select, (run, shape, until), size=16):
            yield from ((head, state) for _, head, state in page)


def _decoded(rows: list[Any]) -> list[Record]:
    try:
        records = [
            Record(seq, time, decoder(kind, version)(data))
            for seq, time, kind, version, data in rows
            if 0.0 <= time <= LATEST_TIME
        ]
    except UNREADABLE as error:
        raise damage(f"an event cannot be read ({error})") from error
    if len(records) < len(rows):
        raise damage("an event has an impossible time")
    return records

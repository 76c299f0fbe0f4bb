"""Reading a log. A reader takes no lock and leaves no cursor open, so it never holds up a writer."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import msgspec

from ..paths import expanded
from .errors import LogError, WrongLog
from .locks import is_held
from .records import Record, decoder
from .schema import format_of, supply_views
from .texts import Texts

END = 2**63 - 1
"""A sequence number after every other."""
_PAGE = 2000


def resolved(path: str | Path | None) -> Path:
    """The log that is meant: the one named, else $EVOLOG_DB, else ./evolog.db."""
    return expanded(path or os.environ.get("EVOLOG_DB") or "evolog.db").resolve()


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Say what SQLite's errors mean for the user."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        cause = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if cause == sqlite3.SQLITE_NOTADB:
            raise WrongLog(f"{path} is not an evolog log. Name another file with --db.") from error
        if cause == sqlite3.SQLITE_CORRUPT:
            raise LogError(f"{path} is damaged ({error}). Restore a copy, or try sqlite3's .recover.") from error
        if cause in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise LogError(
                f"Cannot write to {path}: {error}. Free some disk space, then `evolog resume`;"
                " everything committed so far is safe."
            ) from error
        raise LogError(f"Cannot use {path}: {error}.") from error


def connect_read_only(path: Path) -> sqlite3.Connection:
    if not path.is_file():
        raise WrongLog(f"There is no log at {path}. Start one with `evolog run`, or name one with --db.")
    # A closed log in a folder that we cannot write to opens only as immutable. A live one has a -wal file.
    frozen = not os.access(path.parent, os.W_OK) and not path.with_name(path.name + "-wal").exists()
    uri = f"{path.as_uri()}?{'immutable=1' if frozen else 'mode=ro'}"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    return connection


class Log:
    """A log file, open for reading."""

    def __init__(self, path: str | Path | None = None) -> None:
        self.path = resolved(path)
        with explained(self.path):
            self.connection = self._connect()
        self.texts = Texts(self.connection)

    def _connect(self) -> sqlite3.Connection:
        connection = connect_read_only(self.path)
        if not format_of(connection, self.path):
            raise WrongLog(f"{self.path} is empty. Start a run with `evolog run`.")
        connection.text_factory = str
        supply_views(connection)
        return connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with explained(self.path):
            return self.connection.execute(sql, parameters).fetchall()

    def run_names(self) -> list[str]:
        """Oldest first."""
        return [run for (run,) in self.rows("SELECT run FROM events WHERE type = 'run_started' ORDER BY +seq")]

    def find_run(self, name: str | None = None) -> str:
        """The run of that name, or the latest."""
        names = self.run_names()
        if not names:
            raise WrongLog(f"{self.path} holds no run yet. Start one with `evolog run`.")
        if name is None or name in names:
            return name or names[-1]
        nearest = get_close_matches(name, names, n=1, cutoff=0)[0]
        raise WrongLog(f"{self.path} has no run '{name}'. Did you mean '{nearest}'? `evolog runs` lists them.")

    def is_live(self, run: str) -> bool:
        return is_held(self.path, run)

    def span(self, run: str) -> tuple[int, int]:
        """The sequence numbers of the run's first and last events."""
        first, last = self.rows(
            "SELECT (SELECT min(seq) FROM events WHERE run = ?1), (SELECT max(seq) FROM events WHERE run = ?1)",
            (run,),
        )[0]
        return first, last

    def records(self, run: str, after: int = 0, until: int = END, types: Collection[str] = ()) -> Iterator[Record]:
        """The run's events with `after` < seq <= `until`, in order; only those of `types`, if any are given."""
        only = f"AND type IN ({', '.join('?' * len(types))})" if types else ""
        where = f"run = ? AND seq > ? AND seq <= ? {only} ORDER BY seq LIMIT {_PAGE}"
        while True:
            page = self.select(where, (run, after, until, *types))
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].seq

    def about(self, run: str, candidate: int, until: int = END) -> list[Record]:
        """Every event that concerns one candidate."""
        return self.select("run = ? AND candidate = ? AND +seq <= ? ORDER BY +seq", (run, candidate, until))

    def select(self, where: str, parameters: Sequence[object] = ()) -> list[Record]:
        rows = self.rows(f"SELECT seq, time, type, version, data FROM events WHERE {where}", parameters)
        try:
            return [Record(seq, time, decoder(kind, version)(data)) for seq, time, kind, version, data in rows]
        except msgspec.DecodeError as error:
            raise LogError(f"{self.path} holds a damaged event ({error}). `evolog verify` finds it.") from error

    def snapshots(self, run: str, shape: str, until: int = END) -> Iterator[bytes]:
        """The saved states of that shape up to `until`, oldest first."""
        select = "SELECT seq, CAST(state AS BLOB) FROM snapshots WHERE run = ? AND shape = ? AND seq > ? AND seq <= ?"
        after = 0 if self.rows("SELECT 1 FROM sqlite_master WHERE name = 'snapshots'") else END
        while after < until and (page := self.rows(f"{select} ORDER BY seq LIMIT 16", (run, shape, after, until))):
            yield from (state for _, state in page)
            after = page[-1][0]

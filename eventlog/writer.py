"""Appending to a log, from any number of processes."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, count
from typing import Any

import msgspec

from .errors import LogError, WrongLog
from .events import EngineStarted, Event
from .filesystem import require_local
from .locks import SILENT_WAIT, WriteLock, warn_of_wait
from .permissions import copy_permissions, create_private, remove_foreign_side_files, side_file
from .reader import Log, connect_read_only, sqlite_errors
from .records import ROW_COLUMNS, Record, Row
from .schema import format_of, upgrade
from .verify import verify

CHECKPOINT_INTERVAL = 1.0
"""Seconds by which a copy of the log without its -wal file may be behind."""
# The triggers make SQLite keep a journal for each statement, which on disk would double the cost of an insert.
_PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -16000"
_INSERT = f"INSERT INTO events ({ROW_COLUMNS}, hash) VALUES ({'?, ' * len(Row.__struct_fields__)}?)"


class Writer(Log):
    """A log file, open for appending too. It is created if it does not exist."""

    _head: tuple[int, str] | None = None
    """The last event's sequence number and hash, while a transaction is open."""
    _checkpoint_due = 0.0
    _needs_checkpoint = False

    def _connect(self) -> sqlite3.Connection:
        path = self.path
        require_local(path)
        if path.is_dir():
            raise WrongLog(f"{path} is a folder. Name a file with --db, such as {path / 'evolog.db'}.")
        if path.exists() and not os.access(path, os.W_OK):
            raise WrongLog(f"You may not write to {path}. Copy it, or name another file with --db.")
        if path.exists() and not side_file(path, "locks").exists():
            self._verify_copy()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            create_private(path)
            self._lock = WriteLock(path)
        except OSError as error:
            raise WrongLog(f"Cannot write {path}: {error.strerror}. Name another file with --db.") from error
        with self._lock:
            remove_foreign_side_files(path)
            self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=SILENT_WAIT)
            self._retry(lambda: self.connection.executescript(_PRAGMAS))
            self._retry(lambda: upgrade(self.connection, path))
            for name in ("wal", "shm"):
                copy_permissions(path, side_file(path, name))
        return self.connection

    def _verify_copy(self) -> None:
        """A file that has no locks beside it was copied or moved here, and is checked whole before its first write."""
        with closing(connect_read_only(self.path)) as connection:
            if not format_of(connection, self.path):
                return
        with Log(self.path) as log:
            if problems := verify(log).problems:
                raise LogError(
                    f"{self.path} is damaged, so nothing is written to it: {problems[0]:.300} Restore a copy, or save"
                    " its sound runs with `evolog export RUN -o FILE.db`."
                )

    def _retry(self, write: Callable[[], object]) -> None:
        """Wait for a program that takes SQLite's lock without ours, such as `sqlite3` in a transaction."""
        for attempt in count():
            try:
                write()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                self.connection.rollback()
                if not attempt:
                    warn_of_wait(self.path, self.path, side_file(self.path, "shm"))
                time.sleep(0.1)

    def close(self) -> None:
        self._checkpoint_due = 0.0
        self.checkpoint()  # SQLite makes one only if no reader is left.
        with self._lock:
            super().close()
        self._lock.close()

    def checkpoint(self) -> None:
        """Move new commits from the -wal file into the log itself, if that is due. Call it while idle."""
        if self._needs_checkpoint and time.monotonic() >= self._checkpoint_due:
            with self._lock, suppress(LogError):  # On a full disk the commits stay safe where they are.
                ((_, written, moved),) = self.rows("PRAGMA wal_checkpoint(PASSIVE)")
                self._needs_checkpoint = moved < written
            self._checkpoint_due = time.monotonic() + CHECKPOINT_INTERVAL

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else appends until this ends, and all of it is on disk by then, or none."""
        with self._lock, sqlite_errors(self.path):
            self._retry(lambda: self.connection.execute("BEGIN IMMEDIATE"))
            try:
                last = self.rows("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1")
                self._head = last[0] if last else (0, "")
                yield
                self.connection.execute("COMMIT")
            finally:
                self._head = None
                self.connection.rollback()
                self.texts.forget_unwritten()
        self._needs_checkpoint = True
        self.checkpoint()

    def append(self, run: str, event: Event, *, at: float | None = None) -> Record:
        """Add an event, with the texts that it refers to."""
        for key in event.texts():
            self.texts.write(key)
        if type(event) is EngineStarted:  # A copy of the main file must show at once that the run is going.
            self._checkpoint_due = 0.0
        at, score = time.time() if at is None else float(at), getattr(event, "score", None)
        seq = self._insert(
            *(run, at, event.type, event.version, msgspec.json.encode(event).decode()),
            *(getattr(event, "candidate", None), getattr(event, "call", None)),
            None if score is None else score + 0.0,  # As SQLite returns it: a float, and never -0.0.
            None,
        )
        return Record(seq, at, event)

    def copy_events(self, source: Log, run: str, name: str, until: int, as_fork: bool = False) -> None:
        """Append a run's events under a new name, with their data as it is. Their texts must be here already."""
        select = f"SELECT {ROW_COLUMNS} FROM events WHERE run = ? AND seq <= ? AND seq > ? ORDER BY seq"
        for seq, _, *columns, origin in chain.from_iterable(source.pages(select, (run, until))):
            self._insert(name, *columns, seq if as_fork else origin)

    def _insert(self, *columns: Any) -> int:
        """The columns of a `Row` after `seq`."""
        assert self._head is not None, "appending needs a transaction"
        seq, previous = self._head
        self._head = seq + 1, Row(seq + 1, *columns).chained_to(previous)
        self.connection.execute(_INSERT, (seq + 1, *columns, self._head[1]))
        return seq + 1

    def save_snapshot(self, run: str, after: int, seq: int, shape: str, state: bytes) -> None:
        """It follows the one at `after`, so any beyond that are damaged, or of another shape."""
        with self.transaction():
            self.connection.execute("DELETE FROM snapshots WHERE run = ? AND seq > ?", (run, after))
            self.connection.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?)", (run, seq, shape, state))

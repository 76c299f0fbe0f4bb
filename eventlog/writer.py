"""Appending to a log, from any number of processes."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from .errors import LogError, WrongLog
from .events import Event
from .filesystem import require_local
from .locks import WriteLock
from .reader import Log, connect_read_only, explained
from .records import ROW_COLUMNS, Record, Row
from .schema import bring_up_to_date, format_of
from .verify import verify

_INSERT = f"INSERT INTO events ({ROW_COLUMNS}, hash) VALUES ({'?, ' * len(Row.__struct_fields__)}?)"


class Writer(Log):
    """A log file, open for appending too. It is created if it does not exist."""

    _head: tuple[int, str] | None = None
    """The last event's sequence number and hash, while a transaction is open."""

    def _connect(self) -> sqlite3.Connection:
        require_local(self.path)
        if self.path.is_dir():
            raise WrongLog(f"{self.path} is a folder. Name a file with --db, such as {self.path / 'evolog.db'}.")
        if self.path.exists() and not self.path.with_name(self.path.name + "-locks").exists():
            self._vet_newcomer()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = WriteLock(self.path)
        except OSError as error:
            raise WrongLog(f"Cannot write {self.path}: {error.strerror}. Name another file with --db.") from error
        with self._lock:
            connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False, timeout=60)
            connection.execute("PRAGMA synchronous = FULL")
            bring_up_to_date(connection, self.path)
        return connection

    def _vet_newcomer(self) -> None:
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

    def close(self) -> None:
        with self._lock:  # The last connection to close makes a checkpoint.
            super().close()
        self._lock.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else appends until this ends, and all of it is on disk by then, or none."""
        with self._lock, explained(self.path):
            self.connection.execute("BEGIN IMMEDIATE")
            try:
                last = self.rows("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1")
                self._head = last[0] if last else (0, "")
                yield
                self.connection.execute("COMMIT")
            finally:
                self._head = None
                self.connection.rollback()
                self.texts.forget_unwritten()

    def append(self, run: str, event: Event, *, at: float | None = None, origin: int | None = None) -> Record:
        """Add an event, with the texts that it refers to. `origin` marks a copy of another event."""
        assert self._head is not None, "append needs a transaction"
        seq, previous = self._head
        score = getattr(event, "score", None)
        row = Row(
            seq=seq + 1,
            run=run,
            time=time.time() if at is None else float(at),
            type=event.type,
            version=event.version,
            data=msgspec.json.encode(event).decode(),
            candidate=getattr(event, "candidate", None),
            call=getattr(event, "call", None),
            score=None if score is None else score + 0.0,  # As SQLite returns it: a float, and never -0.0.
            origin=origin,
        )
        for key in event.texts():
            if key:
                self.texts.write(key)
        self._head = row.seq, row.chained_to(previous)
        self.connection.execute(_INSERT, (*msgspec.structs.astuple(row), self._head[1]))
        return Record(row.seq, row.time, event)

    def save_snapshot(self, run: str, after: int, seq: int, shape: str, state: bytes) -> None:
        """It follows the one at `after`, so any beyond that are damaged, or of another shape."""
        with self.transaction():
            self.connection.execute("DELETE FROM snapshots WHERE run = ? AND seq > ?", (run, after))
            self.connection.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?)", (run, seq, shape, state))

"""Finding changes that were made around the log's triggers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from .reader import Log
from .records import ROW_COLUMNS, Row, decoder
from .texts import text_id


@dataclass
class Verification:
    events: int = 0
    texts: int = 0
    head: str = ""
    """The last event's hash. Whoever keeps it can later tell that the whole chain was not rewritten."""
    problems: list[str] = field(default_factory=list)


def verify(log: Log) -> Verification:
    found = Verification()
    found.problems += [f"SQLite: {line}" for (line,) in log.rows("PRAGMA integrity_check") if line != "ok"]
    # Read first: a live writer only adds to both, and adds a text no later than the event that needs it.
    written = log.rows("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'")[0][0]
    last = 0
    for *columns, stored_hash in _pages(log, f"SELECT {ROW_COLUMNS}, hash FROM events", "seq"):
        row = Row(*columns)
        if row.seq != last + 1:
            found.problems.append(f"Events {last + 1} to {row.seq - 1} are missing.")
        elif row.chained_to(found.head) != stored_hash:
            found.problems.append(f"Event {row.seq} ({row.type}, run {row.run}) does not match its hash.")
        else:
            found.problems += _lost_texts(log, row)
        last, found.head = row.seq, stored_hash
        found.events += 1
    if last < written:
        found.problems.append(f"Events {last + 1} to {written} are missing from the end.")
    for _, key, content in _pages(log, "SELECT rowid, id, CAST(text AS BLOB) FROM texts", "rowid"):
        if text_id(content) != key:
            found.problems.append(f"Text {key} does not match its hash.")
        found.texts += 1
    return found


def _lost_texts(log: Log, row: Row) -> list[str]:
    try:
        keys = decoder(row.type, row.version)(row.data).texts()
    except msgspec.DecodeError as error:
        return [f"Event {row.seq} cannot be read: {error}."]
    lost = [key for key in keys if key and not log.rows("SELECT 1 FROM texts WHERE id = ?", (key,))]
    return [f"Event {row.seq} refers to text {key}, which is missing." for key in lost]


def _pages(log: Log, select: str, key: str) -> Iterator[tuple[Any, ...]]:
    after = -(2**63)
    while page := log.rows(f"{select} WHERE {key} > ? ORDER BY {key} LIMIT 500", (after,)):
        yield from page
        after = page[-1][0]

"""Finding changes that were made around the log's triggers."""

from dataclasses import dataclass, field
from itertools import chain

from .errors import damage
from .events import EVENT_TYPES
from .reader import END, Log
from .records import ROW_COLUMNS, UNREADABLE, Row, decoder
from .texts import text_id

_EVERY_TYPE = ", ".join(f"'{kind}'" for kind in EVENT_TYPES)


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
    if found.problems:  # No query of such a file can be believed.
        return found
    # Read first: a live writer only adds to both, and adds a text no later than the event that needs it.
    written = log.rows("SELECT coalesce(max(CAST(seq AS INTEGER)), 0) FROM sqlite_sequence WHERE name = 'events'")[0][0]
    last = 0
    events = log.pages(f"SELECT {ROW_COLUMNS}, hash FROM events WHERE seq > ? ORDER BY seq", (), -END)
    for *columns, stored_hash in chain.from_iterable(events):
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
    texts = log.pages("SELECT rowid, id, CAST(text AS BLOB) FROM texts WHERE rowid > ? ORDER BY rowid", (), -END, 100)
    for _, key, content in chain.from_iterable(texts):
        if text_id(content) != key:
            found.problems.append(f"Text {key} does not match its hash.")
        found.texts += 1
    return found


def require_intact(log: Log, run: str, after: int = 0, until: int = END) -> None:
    """Refuse to build on those events of one run, unless each matches its hash."""
    # Counted by another index than the one that lists them, and first, since a live run only adds to them.
    count = f"SELECT count(*) FROM events WHERE run = ? AND seq > ? AND seq <= ? AND type IN ({_EVERY_TYPE})"
    ((unseen,),) = log.rows(count, (run, after, until))
    previous = "coalesce((SELECT hash FROM events AS other WHERE other.seq = events.seq - 1), '')"
    select = f"SELECT {ROW_COLUMNS}, hash, {previous} FROM events WHERE run = ? AND seq <= ? AND seq > ? ORDER BY seq"
    for *columns, stored_hash, previous_hash in chain.from_iterable(log.pages(select, (run, until), after)):
        if Row(*columns).chained_to(previous_hash) != stored_hash:
            raise damage(f"event {columns[0]} does not match its hash, or the one before it is lost")
        unseen -= 1
    if unseen > 0:
        raise damage(f"an index has lost events of run '{run}'")


def _lost_texts(log: Log, row: Row) -> list[str]:
    try:
        keys = decoder(row.type, row.version)(row.data).texts()
    except UNREADABLE as error:
        return [f"Event {row.seq} cannot be read: {error}."]
    return [f"Event {row.seq} refers to text {key}, which is missing." for key in keys if key not in log.texts]

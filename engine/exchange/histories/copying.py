"""Moving a run between two logs, event for event."""

from itertools import zip_longest

from ....eventlog.reader import Log
from ....eventlog.writer import Writer


def copy_run(source: Log, run: str, target: Writer, name: str) -> None:
    """Needs a transaction. Events keep their times, and are numbered and chained anew."""
    origins = dict(source.rows("SELECT seq, origin FROM events WHERE run = ? AND origin IS NOT NULL", (run,)))
    for record in source.records(run, until=source.span(run)[1]):
        for key in filter(None, record.event.texts()):
            target.texts.put(source.texts.raw(key))
        target.append(name, record.event, at=record.time, origin=origins.get(record.seq))
        target.texts.forget_unwritten()


def holds_all_of(log: Log, name: str, source: Log, run: str) -> bool:
    """Whether the run `name` is that run of `source`, or has gone on from it."""
    for ours, theirs in zip_longest(log.records(name), source.records(run)):
        if theirs is None:
            break
        if ours is None or ours.event != theirs.event:
            return False
    return True

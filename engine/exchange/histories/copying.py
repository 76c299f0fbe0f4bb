"""Moving a run between two logs, event for event."""

from itertools import zip_longest

from ....eventlog.reader import Log
from ....eventlog.writer import Writer


def copy_run(source: Log, run: str, target: Writer, name: str) -> None:
    """Needs a transaction. Events keep their times, and are numbered and chained anew."""
    last, copied = source.span(run)[1], set()
    for record in source.records(run, until=last):
        for key in record.event.texts():
            if key not in copied:
                copied.add(key)
                target.texts.write(target.texts.put(source.texts.raw(key)))
        target.texts.forget_unwritten()
    target.copy_events(source, run, name, last)


def holds_all_of(log: Log, name: str, source: Log, run: str) -> bool:
    """Whether the run `name` is that run of `source`, or has gone on from it."""
    for ours, theirs in zip_longest(log.records(name), source.records(run)):
        if theirs is None:
            break
        if ours is None or ours.event != theirs.event:
            return False
    return True

"""A run as of any event."""

from collections.abc import Iterable

import msgspec

from ..eventlog.errors import LogError
from ..eventlog.reader import END, Log
from ..eventlog.records import Record
from ..eventlog.writer import Writer
from .errors import InputError
from .fold import Fold
from .registry import Plugins
from .snapshots import Snapshots


def replay(log: Log, run: str, at: int = END, plugins: Plugins | None = None) -> Fold:
    """The fold of the run's events up to and including `at`."""
    fold = (None if plugins else Snapshots(log, run, at).restore()) or first_step(log, run, at, plugins or {})
    advance(fold, log.records(run, fold.run.seq, at))
    return fold


def catch_up(log: Writer, snapshots: Snapshots, plugins: Plugins | None = None) -> Fold:
    """The fold of a whole run, for its holder. The snapshots that it lacks are saved on the way."""
    fold = (None if plugins else snapshots.restore()) or first_step(log, snapshots.run, END, plugins or {})
    for record in log.records(snapshots.run, fold.run.seq):
        advance(fold, [record])
        snapshots.save(log, fold)
    return fold


def advance(fold: Fold, records: Iterable[Record]) -> None:
    for record in records:
        try:
            fold.apply(record)
        except (LookupError, msgspec.ValidationError) as error:
            raise LogError(
                f"Event {record.seq} ({record.event.type}) does not fit the events before it ({error!r})."
                " Run `evolog verify` to see if the log is damaged."
            ) from error


def first_step(log: Log, run: str, at: int, plugins: Plugins) -> Fold:
    first, last = log.span(run)
    if at < first:
        raise InputError(f"Run '{run}' had not begun at event {at}. Its events are {first} to {last}.")
    return Fold.start(run, log.texts, next(log.records(run, until=first)), plugins)

"""A run as of any event."""

from collections.abc import Iterable

from msgspec import ValidationError

from ..eventlog.errors import LogError
from ..eventlog.reader import END, Log
from ..eventlog.records import Record
from ..eventlog.verify import require_intact
from ..eventlog.writer import Writer
from .errors import InputError
from .fold import Fold
from .registry import Plugins
from .snapshots import Snapshots

_MISFITS = (LookupError, ValueError, TypeError, ArithmeticError, AssertionError, RecursionError, ValidationError)


def replay(log: Log, run: str, at: int = END, plugins: Plugins | None = None) -> Fold:
    """The fold of the run's events up to and including `at`."""
    fold = _starting_point(log, run, at, None if plugins else Snapshots(log, run, at).restore(), plugins)
    advance(fold, log.records(run, fold.run.seq, at))
    return fold


def catch_up(log: Writer, snapshots: Snapshots, plugins: Plugins | None = None) -> Fold:
    """The fold of a whole run, for its holder. The snapshots that it lacks are saved on the way."""
    fold = _starting_point(log, snapshots.run, END, None if plugins else snapshots.restore(), plugins)
    for record in log.records(snapshots.run, fold.run.seq):
        advance(fold, [record])
        snapshots.save(log, fold)
    return fold


def advance(fold: Fold, records: Iterable[Record]) -> None:
    for record in records:
        try:
            fold.apply(record)
        except _MISFITS as error:
            raise _misfit(record, error) from error


def first_step(log: Log, run: str, at: int, plugins: Plugins) -> Fold:
    first, last = log.span(run)
    if at < first:
        raise InputError(f"Run '{run}' had not begun at event {at}. Its events are {first} to {last}.")
    (record,) = log.select("seq = ?", (first,))
    try:
        return Fold.start(run, log.texts, record, plugins)
    except _MISFITS as error:
        raise _misfit(record, error) from error


def _starting_point(log: Log, run: str, at: int, restored: Fold | None, plugins: Plugins | None) -> Fold:
    """A fold to advance to `at`, once the events on the way have shown that they are as they were written."""
    require_intact(log, run, restored.run.seq if restored else 0, at)
    return restored or first_step(log, run, at, plugins or {})


def _misfit(record: Record, error: Exception) -> LogError:
    return LogError(
        f"Event {record.seq} ({record.event.type}) does not fit the events before it ({error!r:.300})."
        " Run `evolog verify` to see if the log is damaged."
    )

"""A run as of any event."""

from collections.abc import Iterable

from msgspec import ValidationError

from ...eventlog.errors import LogError
from ...eventlog.reader import END, Log
from ...eventlog.records import Record
from ...eventlog.verify import require_intact
from ...eventlog.writer import Writer
from ..errors import InputError
from ..policies.registry import Plugins
from ..state.apply import apply
from ..state.state import State
from .fold import Fold
from .snapshots import Snapshots

_MISFITS = (LookupError, ValueError, TypeError, ArithmeticError, AssertionError, RecursionError, ValidationError)


def replay(log: Log, run: str, at: int = END, plugins: Plugins | None = None, *, hashes: bool = True) -> Fold:
    """The fold of the run's events up to and including `at`. Without `hashes`, damage can go unnoticed."""
    fold = (None if plugins else Snapshots(log, run, at).restore()) or first_step(log, run, at, plugins or {})
    if hashes:
        _require_intact_from(log, fold, at)
    advance(fold, log.records(run, fold.run.seq, at))
    return fold


def state_at(log: Log, run: str, at: int = END) -> State:
    """The state alone, which is quicker: no policy hears the events, and no hash is checked."""
    state = (Snapshots(log, run, at).restore() or first_step(log, run, at, {})).run
    for record in log.records(run, state.seq, at):
        try:
            apply(state, record)
        except _MISFITS as error:
            raise _misfit(record, error) from error
    return state


def catch_up(log: Writer, snapshots: Snapshots, plugins: Plugins | None = None) -> Fold:
    """The fold of a whole run, for its holder. The snapshots that it lacks are saved on the way."""
    fold = (None if plugins else snapshots.restore()) or first_step(log, snapshots.run, END, plugins or {})
    _require_intact_from(log, fold, END)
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


def _require_intact_from(log: Log, fold: Fold, until: int) -> None:
    """From the fold's own last event on, since that may be the run's first."""
    require_intact(log, fold.run.name, fold.run.seq - 1, until)


def _misfit(record: Record, error: Exception) -> LogError:
    return LogError(
        f"Event {record.seq} ({record.event.type}) does not fit the events before it ({error!r:.300})."
        " Run `evolog verify` to see if the log is damaged."
    )

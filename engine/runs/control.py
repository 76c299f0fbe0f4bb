"""Steering a live run from another process. The log is the only channel."""

from pathlib import Path

from ...eventlog import events as ev
from ...eventlog.listing import status_of
from ...eventlog.reader import Log
from ...eventlog.writer import Writer
from ..config.overrides import Overrides, with_overrides
from ..errors import InputError
from ..models.texts import clean
from ..prompts.calls import require_prices
from ..settings import STOP_RULES, Settings

MAX_HINT = 4000


def pause(db: Path | None, run: str | None) -> str:
    """Work in flight is finished, and no more is started."""
    return _send(db, run, ev.PauseRequested())


def unpause(db: Path | None, run: str | None) -> str:
    return _send(db, run, ev.ResumeRequested())


def stop(db: Path | None, run: str | None) -> str:
    """A second request skips the wait for replies in flight, and the winner's re-check."""
    return _send(db, run, ev.StopRequested())


def hint(db: Path | None, run: str | None, text: str) -> str:
    if len(text) > MAX_HINT:
        raise InputError(f"A hint may have {MAX_HINT} characters, and this one has {len(text)}.")
    return _send(db, run, ev.HintGiven(clean(text.strip())))


def change_limits(db: Path | None, run: str | None, limits: Overrides) -> str:
    if others := limits.keys() - set(STOP_RULES):
        named = ", ".join(sorted(others))
        raise InputError(f"Only stop rules change while an engine is live. Stop the run to change {named}.")
    checked = with_overrides(Settings(), limits, {})
    with Log(db) as log:
        *_, started = log.records(log.find_run(run), types=[ev.EngineStarted.type])
    assert isinstance(started.event, ev.EngineStarted)
    require_prices(checked, started.event.terms)
    return _send(db, run, ev.LimitsChanged({rule: getattr(checked, rule) for rule in limits}))


def _send(db: Path | None, run: str | None, event: ev.Event) -> str:
    with Log(db) as reader:
        run = reader.find_run(run)
    with Writer(db) as log, log.transaction():
        status = status_of(log, run)
        if status not in ("running", "paused"):
            raise InputError(f"Run '{run}' is {status}, so there is no engine to tell. Resume it first.")
        log.append(run, event)
    return run

"""The life of a run, and what its user asks of it."""

from typing import Any, Literal

from .base import Event
from .calls import ModelTerms
from .task import Task


class RunStarted(Event, frozen=True):
    task: Task
    settings: dict[str, Any]


class RunForked(Event, frozen=True):
    """The events before this one are copies of those of `source`, up to its event `at`."""

    source: str
    at: int


class EngineStarted(Event, frozen=True):
    """An engine took up the run. Whatever an earlier one left in flight is lost, and is done again."""

    versions: dict[str, str]
    sandbox: dict[str, Any]
    terms: dict[str, ModelTerms]
    host: str
    pid: int
    told_only: bool = False
    """It came to score programs that were told, and does not go on with the search."""


class SettingsChanged(Event, frozen=True):
    settings: dict[str, Any]
    changes: tuple[str, ...]


class TaskChanged(Event, frozen=True):
    task: Task


class ScoresWithdrawn(Event, frozen=True):
    """The checker has changed. Every program is pending again, until the new one has scored it."""


class PauseRequested(Event, frozen=True):
    pass


class ResumeRequested(Event, frozen=True):
    pass


class StopRequested(Event, frozen=True):
    pass


class InterruptRequested(Event, frozen=True):
    """The engine got a signal. It leaves once the calls in flight have ended."""

    reason: str


class LimitsChanged(Event, frozen=True):
    """New totals for some of `budget`, `max_evals`, `max_cost`, `max_time` and `target`."""

    limits: dict[str, int | float | None]


class HintGiven(Event, frozen=True):
    """Advice for every prompt from here on. An empty one withdraws the last."""

    text: str


class ClockTicked(Event, frozen=True):
    """A deadline passed. Decisions know the time only from events."""


class Warned(Event, frozen=True):
    decision = True
    topic: str
    text: str


class TaskWarned(Warned, frozen=True):
    """An evaluation found something that may spoil the search."""

    decision = False


class SearchEnded(Event, frozen=True):
    """No more candidates are made, and evaluations in flight are dropped. The winner is checked next."""

    decision = True
    rule: str
    reason: str
    status: Literal["finished", "stopped", "failed"] = "finished"


class SearchReopened(Event, frozen=True):
    decision = True
    reason: str


class RunFinished(Event, frozen=True):
    decision = True
    status: Literal["finished", "stopped", "failed", "waiting"]
    reason: str
    outcome: str = ""
    """Such as that no gain was shown, with the commonest cause."""


class RunInterrupted(Event, frozen=True):
    """The engine left because of something outside the search: a signal, or a broken sandbox."""

    status: Literal["interrupted", "failed", "waiting"]
    reason: str

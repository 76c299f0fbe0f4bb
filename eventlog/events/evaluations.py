"""How much evaluation a candidate is given, and what comes of it."""

from typing import Any, Literal

from .base import Event, Part, TextId
from .candidates import Status

Kind = Literal["full", "partial"]


class Allocated(Event, frozen=True):
    decision = True
    candidate: int
    decided: Literal["full", "partial", "discard", "continue", "stop"]
    reason: str
    grounds: str = "incumbent"
    """Who wants the evaluation: `warm-up`, `incumbent`, `shadow` or `counterfactual`."""
    cases: tuple[int, ...] | None = None
    stage: int | None = None
    detail: dict[str, Any] = {}


class EvaluationRequested(Event, frozen=True):
    decision = True
    candidate: int
    kind: Kind
    reason: str
    seed: int
    cases: tuple[int, ...] | None = None
    stage: int | None = None


class EvaluationFinished(Event, frozen=True):
    candidate: int
    kind: Kind
    reason: str
    status: Status
    seconds: float
    score: float | None = None
    metrics: dict[str, float] = {}
    cases: tuple[float | None, ...] = ()
    stage: int = 0
    feedback: TextId | None = None
    output: TextId | None = None
    picture: TextId | None = None
    fault: str = ""
    hidden: dict[str, float] = {}
    """Scores on held-out data. The fold drops them, so no prompt or policy can see them."""
    pairs: tuple[tuple[float, float], ...] = ()
    """The seconds of the initial program and of the candidate, where evolog timed them."""


class Interval(Part, frozen=True):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class WinnerChecked(Event, frozen=True):
    """The outcome of evaluating the best candidate again, with fresh seeds."""

    decision = True
    candidate: int
    held: bool
    recorded: float
    status: Status
    score: float | None
    tolerance: float
    gain: Interval | None = None
    """On the initial program, in the task's direction."""
    shown: bool | None = None
    """Whether that gain is real. None if there is nothing to compare, or the machine did not allow it."""

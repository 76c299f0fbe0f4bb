"""What happens on the cluster that a run's evaluations are sent to."""

from typing import Any, Literal

from .base import Event

WorkerStatus = Literal["preparing", "ready", "refused", "left"]


class WorkerChanged(Event, frozen=True):
    worker: str
    """Its address."""
    name: str
    status: WorkerStatus
    reason: str = ""
    slots: int = 0
    gpus: int = 0
    sent: int = 0
    """Bytes of the task's files that it did not have yet."""
    sandbox: dict[str, Any] = {}


class ClusterChanged(Event, frozen=True):
    slots: int
    """Those of the workers that are ready. A run with `follow_cluster` takes this as its `workers`."""
    waiting: str = ""
    """What the run waits for, if there are none."""


class EvaluationPlaced(Event, frozen=True):
    candidate: int
    worker: str


class EvaluationLost(Event, frozen=True):
    """Its request stands, and it is placed again. Nothing is counted against the candidate or the budget."""

    candidate: int
    worker: str
    cause: str

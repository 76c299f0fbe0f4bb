"""What the log says of a run's cluster."""

import msgspec

from ...eventlog import events as ev


class WorkerState(msgspec.Struct):
    latest: ev.WorkerChanged
    evaluations: int = 0
    seconds: float = 0.0
    lost: int = 0


class ClusterState(msgspec.Struct):
    """Since the run's engine last started."""

    slots: int = 0
    waiting: str = ""
    workers: dict[str, WorkerState] = {}
    placed: dict[int, str] = {}
    """The worker of each candidate that is being evaluated."""
    lost: int = 0

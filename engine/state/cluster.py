"""What the log says of a run's cluster."""

import msgspec

from ...eventlog import events as ev

MOST_DEPARTED = 100
"""Workers that are remembered after they left. A batch system may replace them for weeks."""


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

    def worker_changed(self, event: ev.WorkerChanged) -> None:
        self.workers.setdefault(event.worker, WorkerState(event)).latest = event
        if event.status == "left":
            departed = [address for address, each in self.workers.items() if each.latest.status == "left"]
            for address in departed[:-MOST_DEPARTED]:
                del self.workers[address]

    def evaluation_lost(self, event: ev.EvaluationLost) -> None:
        self.lost += 1
        if worker := self._vacate(event.candidate):
            worker.lost += 1

    def evaluation_finished(self, event: ev.EvaluationFinished) -> None:
        if worker := self._vacate(event.candidate):
            worker.evaluations += 1
            worker.seconds += event.seconds

    def _vacate(self, candidate: int) -> WorkerState | None:
        return self.workers.get(self.placed.pop(candidate, ""))

"""What happens on a cluster."""

from msgspec.structs import replace

from ....eventlog import events as ev
from ...settings import MAX_SLOTS
from ..cluster import WorkerState
from ..state import State
from .registry import step

MAX_DEPARTED = 100
"""Workers that are remembered after they left. A batch system may replace them for weeks."""


@step
def _cluster_changed(run: State, event: ev.ClusterChanged) -> None:
    run.cluster.slots, run.cluster.waiting = event.slots, event.waiting
    if run.settings.follow_cluster:
        run.settings = replace(run.settings, workers=min(max(event.slots, 1), MAX_SLOTS))


@step
def _worker_changed(run: State, event: ev.WorkerChanged) -> None:
    workers = run.cluster.workers
    workers.setdefault(event.worker, WorkerState(event)).latest = event
    if event.status == "left":
        departed = [address for address, each in workers.items() if each.latest.status == "left"]
        for address in departed[:-MAX_DEPARTED]:
            del workers[address]


@step
def _evaluation_placed(run: State, event: ev.EvaluationPlaced) -> None:
    run.cluster.placed[event.candidate] = event.worker


@step
def _evaluation_lost(run: State, event: ev.EvaluationLost) -> None:
    run.cluster.lost += 1
    if worker := _vacate(run, event.candidate):
        worker.lost += 1


def credit_worker(run: State, event: ev.EvaluationFinished) -> None:
    if worker := _vacate(run, event.candidate):
        worker.evaluations += 1
        worker.seconds += event.seconds


def _vacate(run: State, candidate: int) -> WorkerState | None:
    return run.cluster.workers.get(run.cluster.placed.pop(candidate, ""))

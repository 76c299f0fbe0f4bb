"""Evaluations, and the check of the winner."""

from msgspec.structs import replace

from ....eventlog import events as ev
from ..state import State
from .cluster import credit_worker
from .registry import step
from .run import fail


@step
def _allocated(run: State, event: ev.Allocated) -> None:
    run.work[event.candidate].allocation = event


@step
def _evaluation_requested(run: State, event: ev.EvaluationRequested) -> None:
    run.flight.evaluations[event.candidate] = event
    run.flight.since[f"evaluation {event.candidate}"] = run.time


@step
def _evaluation_finished(run: State, event: ev.EvaluationFinished) -> None:
    del run.flight.evaluations[event.candidate], run.flight.since[f"evaluation {event.candidate}"]
    credit_worker(run, event)
    usage = run.usage
    usage.full_evaluations += event.kind == "full"
    usage.partial_evaluations += event.kind == "partial"
    usage.evaluation_seconds += event.seconds
    doubted, run.doubt = run.doubt, 0 if event.status == "scored" else run.doubt + bool(event.fault)
    if work := run.work.get(event.candidate):
        work.allocation = None
        work.results.append(event)
        candidate = run.candidates[event.candidate]
        run.candidates[event.candidate] = replace(candidate, seconds=candidate.seconds + event.seconds)
    elif event.fault and event.status != "scored" and doubted:
        fail(run, f"Candidate {event.candidate} scored before, and now cannot be evaluated: {event.fault}")
    elif run.ending:
        run.recheck = event
    else:
        run.doubt = 0


@step
def _winner_checked(run: State, event: ev.WinnerChecked) -> None:
    run.checks[event.candidate] = event
    run.checks_made += 1
    run.recheck, run.overturned = None, None if event.held else run.recheck

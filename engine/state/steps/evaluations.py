"""Evaluations, and the check of the winner."""

from msgspec.structs import replace

from ....analysis.judgement import Judge
from ....eventlog import events as ev
from ..state import CONFIRM, Sample, State
from .best import measurements, update_judge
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
    suspected, run.suspect_faults = (
        run.suspect_faults,
        0 if event.status == "scored" else run.suspect_faults + bool(event.fault),
    )
    candidate = run.candidates[event.candidate]
    if work := run.work.get(event.candidate):
        if event.kind == "full":
            _compare(run, event.score, measurements(work)[:1])
        work.allocation = None
        work.results.append(event)
        run.candidates[event.candidate] = replace(candidate, seconds=candidate.seconds + event.seconds)
    elif event.fault and event.status != "scored" and suspected:
        fail(run, f"Candidate {event.candidate} scored before, and now cannot be evaluated: {event.fault}")
    else:
        run.suspect_faults = 0
        _compare(run, event.score, [] if candidate.score is None else [candidate.score])
        if run.ending or event.reason == CONFIRM:
            _measured_again(run, event)


@step
def _winner_checked(run: State, event: ev.WinnerChecked) -> None:
    run.checks[event.candidate] = event
    run.checks_made += 1


def _compare(run: State, score: float | None, earlier: list[float]) -> None:
    if score is not None and not all(Judge(start=run.judge.start).ties(score, each) for each in earlier):
        run.varies = True


def _measured_again(run: State, event: ev.EvaluationFinished) -> None:
    run.recheck = event
    for samples in (run.samples, run.final) if run.ending else (run.samples,):
        sample = samples.setdefault(event.candidate, Sample())
        if event.score is None:
            sample.lost += 1
        else:
            sample.scores.append(event.score)
            sample.pairs += event.pairs
    update_judge(run)

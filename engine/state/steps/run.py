"""The life of a run, and what its user asks of it."""

import msgspec
from msgspec.structs import asdict

from ....eventlog import events as ev
from ...settings import HOST_SETTINGS, Settings
from ..cluster import ClusterState
from ..money import charge
from ..state import MAX_SUSPECT_FAULTS, TOLD, Flight, State
from .best import update_judge
from .candidates import change, recount, take_from_backlog
from .registry import step


@step
def _run_started(run: State, event: ev.RunStarted) -> None:
    update_judge(run)


@step
def _engine_started(run: State, event: ev.EngineStarted) -> None:
    drop_flight(run)
    moved = run.engine is not None and run.engine.host != event.host
    run.suspect_faults = MAX_SUSPECT_FAULTS if moved or run.suspect_faults >= MAX_SUSPECT_FAULTS else 1
    run.inbox.interlude = (run.inbox.interlude or _as_it_stood(run)) if event.told_only else None
    run.engine, run.status, run.reason, run.outcome = event, "running", "", ""
    run.cluster = ClusterState()
    run.stops, run.failure, run.ending = 0, "", None
    run.refusals, run.without_program, run.interrupted = 0, 0, False
    for seen in run.replies.values():
        seen.wasted, seen.tiered = 0, True
    for winner, check in list(run.checks.items()):
        if check.score is None and run.candidates[winner].score is not None:
            del run.checks[winner]  # The machine did not allow it, so it is made again.
    for work in run.work.values():
        work.results = [result for result in work.results if not result.fault]


@step
def _run_forked(run: State, event: ev.RunForked) -> None:
    run.flight = Flight()  # The source pays for these calls.


@step
def _settings_changed(run: State, event: ev.SettingsChanged) -> None:
    old, run.settings = run.settings, msgspec.convert(event.settings, Settings)
    if any(getattr(old, key) != getattr(run.settings, key) for key in HOST_SETTINGS):
        run.suspect_faults = MAX_SUSPECT_FAULTS
    run.contexts, run.prompt_limits = {}, {}
    update_judge(run)


@step
def _limits_changed(run: State, event: ev.LimitsChanged) -> None:
    run.settings = msgspec.convert(asdict(run.settings) | event.limits, Settings)
    if run.ending and run.ending.rule in event.limits:  # It came while the winner was being checked.
        run.ending = None


@step
def _task_changed(run: State, event: ev.TaskChanged) -> None:
    run.task = event.task
    update_judge(run)


@step
def _scores_withdrawn(run: State, event: ev.ScoresWithdrawn) -> None:
    run.ranking, run.improvements, run.checks, run.samples, run.final = [], [], {}, {}, {}
    run.best_id, run.recheck, run.varies = None, None, False
    update_judge(run)
    outdated = [each for each in run.candidates if each.code and each.status != "duplicate"]
    for candidate in outdated:
        recount(run, candidate.status, "pending")
        unscored = {"score": None, "spread": None, "feedback": None, "output": None, "was_best": False}
        change(run, candidate.id, status="pending", metrics={}, **unscored)
        run.work.pop(candidate.id, None)
    run.backlog = [candidate.id for candidate in reversed(outdated)]
    if len(run.candidates) == 1 and run.initial and run.task.initial:
        change(run, 0, code=None)  # Nothing descends from it yet, so a mended initial program takes its place.
        run.programs = {}
    take_from_backlog(run)


@step
def _pause_requested(run: State, event: ev.PauseRequested) -> None:
    run.status = "paused"


@step
def _resume_requested(run: State, event: ev.ResumeRequested) -> None:
    run.status = "running"


@step
def _stop_requested(run: State, event: ev.StopRequested) -> None:
    run.status = "running"
    run.stops += 1


@step
def _interrupt_requested(run: State, event: ev.InterruptRequested) -> None:
    drop_jobs(run)  # The signal may have reached them too.
    run.stops, run.interrupted = max(run.stops, 1), True


@step
def _hint_given(run: State, event: ev.HintGiven) -> None:
    run.hint = event.text


@step
def _warned(run: State, event: ev.Warned) -> None:
    run.warnings[event.topic] = event.text


@step
def _task_warned(run: State, event: ev.TaskWarned) -> None:
    _warned(run, event)


@step
def _search_ended(run: State, event: ev.SearchEnded) -> None:
    drop_jobs(run)
    run.ending, run.checks_made, run.final = event, 0, {}


@step
def _search_reopened(run: State, event: ev.SearchReopened) -> None:
    run.ending = None


@step
def _run_finished(run: State, event: ev.RunFinished) -> None:
    run.inbox.asks, run.inbox.interlude, run.outcome = [], None, event.outcome
    drop_flight(run)
    run.status, run.reason = event.status, event.reason


@step
def _run_interrupted(run: State, event: ev.RunInterrupted) -> None:
    drop_flight(run)
    run.status, run.reason = event.status, event.reason


def fail(run: State, cause: str) -> None:
    run.failure = run.failure or cause


def drop_jobs(run: State) -> None:
    """Calls stay in flight, since they are paid for."""
    flight = run.flight
    flight.evaluations, flight.scripts, flight.agents = {}, {}, {}
    flight.since = {f"call {call}": flight.since[f"call {call}"] for call in flight.calls}
    run.cluster.placed.clear()


def drop_flight(run: State) -> None:
    charge(run.usage, sum(call.reserved for call in run.flight.calls.values()), estimated=True)
    run.flight = Flight()
    run.cluster.placed.clear()


def _as_it_stood(run: State) -> ev.SearchEnded:
    if run.status == "finished":
        return ev.SearchEnded(TOLD, run.reason)
    return ev.SearchEnded(
        TOLD, run.reason if run.status == "stopped" else "The search has not been resumed.", "stopped"
    )

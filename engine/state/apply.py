"""The fold: how each event changes the state. No step costs more as the run grows."""

from bisect import bisect_left, insort
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec.structs import asdict, replace

from ...eventlog import events as ev
from ...eventlog.records import Record
from ..settings import HOST_SETTINGS, MOST_SLOTS, Settings
from .cluster import ClusterState
from .state import ANALYZE, FULL_DOUBT, GENE_TRIAL, GENES, INITIAL, ROOT, Candidate, Flight, State, Work

MOST_LOST_CALLS = 3

_Step = TypeVar("_Step", bound=Callable[[State, Any], None])
_STEPS: dict[type[ev.Event], Callable[[State, Any], None]] = {}

_OFF_THE_CLOCK = frozenset({ev.RunStarted, ev.RunForked, ev.EngineStarted, ev.ProbeFinished})
# Neither a crash nor a raised budget may change what the search does next, so these take no decision number.
# Nor do the allocator's decisions, so that runs with one seed compare in pairs across allocators.
_UNNUMBERED = frozenset({
    *(ev.CallRequested, ev.EvaluationRequested, ev.ScriptRequested),
    *(ev.Allocated, ev.Diagnosed, ev.GeneMeasured, ev.Warned, ev.SearchEnded, ev.WinnerChecked, ev.RunFinished),
})  # fmt: skip
_NUMBERED = frozenset(kind for kind in ev.EVENT_TYPES.values() if kind.decision) - _UNNUMBERED


def apply(run: State, record: Record) -> None:
    event, time = record.event, record.time
    kind = type(event)
    if run.status == "running" and time > run.time and kind not in _OFF_THE_CLOCK:
        run.elapsed += time - run.time
    run.seq, run.time = record.seq, time
    run.events += 1
    if kind in _NUMBERED and not (type(event) is ev.PolicyChanged and event.policy == run.settings.allocator):
        run.decisions += 1
    if step := _STEPS.get(kind):
        step(run, event)


def _step(function: _Step) -> _Step:
    _STEPS[get_type_hints(function)["event"]] = function
    return function


# The run


@_step
def _engine_started(run: State, event: ev.EngineStarted) -> None:
    _drop_flight(run)
    moved = run.engine is not None and run.engine.host != event.host
    run.doubt = FULL_DOUBT if moved or run.doubt >= FULL_DOUBT else 1
    run.engine, run.status, run.reason = event, "running", ""
    run.cluster = ClusterState()
    run.stops, run.failure, run.winding_down_since, run.ending = 0, "", None, None
    run.refusals = run.barren = run.lost_calls = 0
    for work in run.work.values():
        work.results = [result for result in work.results if not result.fault]


@_step
def _settings_changed(run: State, event: ev.SettingsChanged) -> None:
    old, run.settings = run.settings, msgspec.convert(event.settings, Settings)
    if any(getattr(old, key) != getattr(run.settings, key) for key in HOST_SETTINGS):
        run.doubt = FULL_DOUBT
    run.contexts, run.prompt_limits = {}, {}


@_step
def _limits_changed(run: State, event: ev.LimitsChanged) -> None:
    run.settings = msgspec.convert(asdict(run.settings) | event.limits, Settings)
    if run.ending and run.ending.rule in event.limits:  # It came while the winner was being checked.
        run.ending = None


@_step
def _task_changed(run: State, event: ev.TaskChanged) -> None:
    run.task = event.task


@_step
def _scores_withdrawn(run: State, event: ev.ScoresWithdrawn) -> None:
    run.ranking, run.improvements, run.checks, run.recheck, run.overturned = [], [], {}, None, None
    outdated = [each for each in run.candidates if each.code and each.status != "duplicate"]
    for candidate in outdated:
        _recount(run, candidate.status, "pending")
        _change(run, candidate.id, status="pending", score=None, spread=None, metrics={}, feedback=None, output=None)
        run.work.pop(candidate.id, None)
    run.backlog = [candidate.id for candidate in reversed(outdated)]
    if len(run.candidates) == 1 and run.initial and run.task.initial:
        _change(run, 0, code=None)  # Nothing descends from it yet, so a mended initial program takes its place.
        run.programs = {}
    _take_from_backlog(run)


@_step
def _pause_requested(run: State, event: ev.PauseRequested) -> None:
    run.status = "paused"


@_step
def _resume_requested(run: State, event: ev.ResumeRequested) -> None:
    run.status = "running"


@_step
def _stop_requested(run: State, event: ev.StopRequested) -> None:
    run.status = "running"
    run.stops += 1
    _wind_down(run)


@_step
def _hint_given(run: State, event: ev.HintGiven) -> None:
    run.hint = event.text


@_step
def _warned(run: State, event: ev.Warned) -> None:
    run.warnings[event.topic] = event.text


@_step
def _search_ended(run: State, event: ev.SearchEnded) -> None:
    _drop_flight(run)
    run.ending, run.checks_made = event, 0


@_step
def _search_reopened(run: State, event: ev.SearchReopened) -> None:
    run.ending = None


@_step
def _run_finished(run: State, event: ev.RunFinished) -> None:
    _drop_flight(run)
    run.status, run.reason = event.status, event.reason


@_step
def _run_interrupted(run: State, event: ev.RunInterrupted) -> None:
    _drop_flight(run)
    run.status, run.reason = event.status, event.reason


def _fail(run: State, cause: str) -> None:
    run.failure = run.failure or cause
    _wind_down(run)


def _wind_down(run: State) -> None:
    if run.winding_down_since is None:
        run.winding_down_since = run.elapsed


def _drop_flight(run: State) -> None:
    run.usage.assumed_cost += sum(call.reserved for call in run.flight.calls.values())
    run.flight = Flight()
    run.cluster.placed.clear()


# Candidates


@_step
def _candidate_chosen(run: State, event: ev.CandidateChosen) -> None:
    choice, guidance = event.choice, event.guidance
    named = choice.parents + choice.context + choice.memory
    if event.candidate != len(run.candidates) or (named and not 0 <= min(named) <= max(named) < event.candidate):
        raise ValueError("it is out of turn, or names a candidate that does not exist")
    parent = choice.parents[0] if choice.parents else ROOT
    depth = run.candidates[parent].depth + 1 if choice.parents else 0
    gene = guidance.gene if guidance and guidance.text else None
    run.candidates.append(
        Candidate(
            id=event.candidate,
            seq=run.seq,
            method=event.method,
            operator=choice.operator,
            parents=choice.parents,
            depth=depth,
            model=event.model,
            tags=choice.tags,
            gene=gene,
        )
    )
    run.children.setdefault(parent, []).append(event.candidate)
    run.statuses["pending"] = run.statuses.get("pending", 0) + 1
    run.work[event.candidate] = Work(event.candidate, event)
    run.usage.proposed += choice.operator != INITIAL
    run.usage.gene_trials += event.method == GENE_TRIAL


@_step
def _candidate_rerouted(run: State, event: ev.CandidateRerouted) -> None:
    _change(run, event.candidate, model=event.model)
    run.work[event.candidate].refusal = None


@_step
def _candidate_written(run: State, event: ev.CandidateWritten) -> None:
    _change(run, event.candidate, code=event.code, plan=event.plan)
    first = run.programs.setdefault(event.digest, event.candidate)
    if first != event.candidate:
        run.work[event.candidate].twin = first


@_step
def _candidate_settled(run: State, event: ev.CandidateSettled) -> None:
    old, usage = run.candidates[event.candidate], run.usage
    if old.score is not None:
        del run.ranking[bisect_left(run.ranking, run.rank(old.id), key=run.rank)]
    work = run.work.pop(old.id, None)
    last = next(reversed(work.results), None) if work else run.overturned
    run.candidates[old.id] = replace(
        old,
        status=event.status,
        score=event.score,
        spread=event.spread,
        feedback=event.feedback,
        metrics=last.metrics if last else {},
        output=last.output if last else None,
        settled_at=(usage.full_evaluations, run.elapsed, usage.cost) if work else old.settled_at,
    )
    if event.score is not None:
        insort(run.ranking, old.id, key=run.rank)
    _recount(run, old.status, event.status)
    usage.proposed -= not event.counted
    run.barren = run.barren + 1 if event.status in ("unparsable", "duplicate") else 0
    run.refusals += not event.counted
    if not work:  # A winner that fell on its re-check was no improvement.
        run.overturned = None
        run.improvements = [each for each in run.improvements if each != old.id]
    if run.backlog:
        _take_from_backlog(run)


@_step
def _best_changed(run: State, event: ev.BestChanged) -> None:
    run.announced = event.candidate, event.score
    if event.candidate is not None and run.improvements[-1:] != [event.candidate]:
        run.improvements.append(run.candidates[event.candidate].id)


def _change(run: State, candidate: int, **fields: object) -> None:
    run.candidates[candidate] = replace(run.candidates[candidate], **fields)


def _recount(run: State, old: str, new: str) -> None:
    run.statuses[old] -= 1
    run.statuses[new] = run.statuses.get(new, 0) + 1


def _take_from_backlog(run: State) -> None:
    """The initial program goes alone, as it must show that the new checker works."""
    room = 1 if run.initial and run.initial.status == "pending" else run.settings.workers
    while run.backlog and sum(work.chosen is None for work in run.work.values()) < room:
        candidate = run.backlog.pop()
        run.work[candidate] = Work(candidate)


# Calls


@_step
def _call_requested(run: State, event: ev.CallRequested) -> None:
    run.requests += 1
    run.flight.calls[event.call] = event
    run.flight.since[f"call {event.call}"] = run.time


@_step
def _call_delayed(run: State, event: ev.CallDelayed) -> None:
    run.flight.delays[event.call] = event


@_step
def _call_answered(run: State, event: ev.CallAnswered) -> None:
    request, usage = _close_call(run, event.call), run.usage
    usage.calls += 1
    usage.call_seconds += event.seconds
    usage.input_tokens += event.input_tokens or 0
    usage.output_tokens += event.output_tokens or 0
    usage.uncounted_calls += event.input_tokens is None or event.output_tokens is None
    if event.cost is None:
        usage.unpriced_calls += 1
        usage.assumed_cost += request.reserved
    else:
        usage.cost += event.cost
    if request.asker == GENES or (request.candidate and run.candidates[request.candidate].method == GENE_TRIAL):
        usage.gene_calls += 1
        usage.gene_cost += event.cost or 0.0
    run.refusals = run.lost_calls = 0
    run.warnings.update({note: note for note in event.notes})
    if request.candidate is not None:
        if event.cost:
            _change(run, request.candidate, cost=run.candidates[request.candidate].cost + event.cost)
        if request.asker is None:
            work = run.work[request.candidate]
            work.replies.append((request, event))
            work.refusal = None
        elif request.purpose == ANALYZE:
            _change(run, request.candidate, analysis=event.reply)


@_step
def _call_failed(run: State, event: ev.CallFailed) -> None:
    request = _close_call(run, event.call)
    if event.kind == "lost":
        run.usage.assumed_cost += request.reserved
        run.lost_calls += 1
        if run.lost_calls >= MOST_LOST_CALLS:
            _fail(
                run, f"{run.lost_calls} calls in a row broke off, and each may count against --max-cost. {event.cause}"
            )
    elif event.kind in ("too_long", "refused"):
        if request.candidate is not None and request.asker is None:
            run.work[request.candidate].refusal = request, event
        if event.kind == "too_long":
            limit = run.prompt_limits.get(request.model, request.size)
            run.prompt_limits[request.model] = min(limit, request.size * 3 // 4)
            if event.context:
                run.contexts[request.model] = event.context
    else:
        _fail(run, event.cause)


def _close_call(run: State, call: int) -> ev.CallRequested:
    run.flight.delays.pop(call, None)
    del run.flight.since[f"call {call}"]
    return run.flight.calls.pop(call)


@_step
def _script_requested(run: State, event: ev.ScriptRequested) -> None:
    run.requests += 1
    run.flight.scripts[event.script] = event
    run.flight.since[f"script {event.script}"] = run.time


@_step
def _script_finished(run: State, event: ev.ScriptFinished) -> None:
    del run.flight.scripts[event.script], run.flight.since[f"script {event.script}"]


# Evaluations


@_step
def _allocated(run: State, event: ev.Allocated) -> None:
    run.work[event.candidate].allocation = event


@_step
def _evaluation_requested(run: State, event: ev.EvaluationRequested) -> None:
    run.flight.evaluations[event.candidate] = event
    run.flight.since[f"evaluation {event.candidate}"] = run.time


@_step
def _evaluation_finished(run: State, event: ev.EvaluationFinished) -> None:
    del run.flight.evaluations[event.candidate], run.flight.since[f"evaluation {event.candidate}"]
    run.cluster.evaluation_finished(event)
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
        _fail(run, f"Candidate {event.candidate} scored before, and now cannot be evaluated: {event.fault}")
    elif run.ending:
        run.recheck = event
    else:
        run.doubt = 0


@_step
def _winner_checked(run: State, event: ev.WinnerChecked) -> None:
    run.checks[event.candidate] = event
    run.checks_made += 1
    run.recheck, run.overturned = None, None if event.held else run.recheck


# The cluster


@_step
def _cluster_changed(run: State, event: ev.ClusterChanged) -> None:
    run.cluster.slots, run.cluster.waiting = event.slots, event.waiting
    if run.settings.follow_cluster:
        run.settings = replace(run.settings, workers=min(max(event.slots, 1), MOST_SLOTS))


@_step
def _worker_changed(run: State, event: ev.WorkerChanged) -> None:
    run.cluster.worker_changed(event)


@_step
def _evaluation_placed(run: State, event: ev.EvaluationPlaced) -> None:
    run.cluster.placed[event.candidate] = event.worker


@_step
def _evaluation_lost(run: State, event: ev.EvaluationLost) -> None:
    run.cluster.evaluation_lost(event)

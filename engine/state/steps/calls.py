"""Calls to models, and scripts."""

from ....eventlog import events as ev
from ..state import ANALYZE, GENE_TRIAL, GENES, State
from .candidates import change
from .registry import step
from .run import fail

MOST_LOST_CALLS = 3


@step
def _call_requested(run: State, event: ev.CallRequested) -> None:
    run.requests += 1
    run.flight.calls[event.call] = event
    run.flight.since[f"call {event.call}"] = run.time


@step
def _call_delayed(run: State, event: ev.CallDelayed) -> None:
    run.flight.delays[event.call] = event


@step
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
            change(run, request.candidate, cost=run.candidates[request.candidate].cost + event.cost)
        if request.asker is None:
            work = run.work[request.candidate]
            work.replies.append((request, event))
            work.refusal = None
        elif request.purpose == ANALYZE:
            change(run, request.candidate, analysis=event.reply)


@step
def _call_failed(run: State, event: ev.CallFailed) -> None:
    request = _close_call(run, event.call)
    if event.kind == "lost":
        run.usage.assumed_cost += request.reserved
        run.lost_calls += 1
        if run.lost_calls >= MOST_LOST_CALLS:
            fail(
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
        fail(run, event.cause)


def _close_call(run: State, call: int) -> ev.CallRequested:
    run.flight.delays.pop(call, None)
    del run.flight.since[f"call {call}"]
    return run.flight.calls.pop(call)


@step
def _script_requested(run: State, event: ev.ScriptRequested) -> None:
    run.requests += 1
    run.flight.scripts[event.script] = event
    run.flight.since[f"script {event.script}"] = run.time


@step
def _script_finished(run: State, event: ev.ScriptFinished) -> None:
    del run.flight.scripts[event.script], run.flight.since[f"script {event.script}"]

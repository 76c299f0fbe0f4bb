"""Calls to models, and scripts."""

from ....eventlog import events as ev
from ...models.model import MAX_REPLY_TOKENS
from ..agents import CODER
from ..money import BYTES_PER_TOKEN, charge
from ..state import ANALYZE, GENE_TRIAL, GENES, ReplyStats, State
from .candidates import change
from .registry import step
from .run import fail

MAX_WASTED = 5
MAX_UNPAID_CUT_OFFS = 20
"""A small local model is often cut off, and that costs only time."""


@step
def _call_requested(run: State, event: ev.CallRequested) -> None:
    run.requests += 1
    run.flight.calls[event.call] = event
    run.flight.since[f"call {event.call}"] = run.time
    if event.asker == CODER and event.candidate is not None:
        run.flight.agents[event.candidate].grant_call()


@step
def _call_delayed(run: State, event: ev.CallDelayed) -> None:
    run.flight.delays[event.call] = event
    run.flight.progress.pop(event.call, None)


@step
def _call_progress(run: State, event: ev.CallProgress) -> None:
    run.flight.progress[event.call] = event
    run.flight.delays.pop(event.call, None)


@step
def _call_answered(run: State, event: ev.CallAnswered) -> None:
    request, usage = _close_call(run, event.call), run.usage
    usage.calls += 1
    usage.call_seconds += event.seconds
    usage.cached_tokens += event.cached_tokens
    usage.uncounted_calls += event.input_tokens is None or event.output_tokens is None
    usage.gene_calls += _for_genes(run, request)
    _book(run, request, event)
    _note_reply(run, request, event)
    run.refusals = 0
    run.warnings.update({note: note for note in event.notes})
    if request.candidate is not None:
        if request.asker is None:
            work = run.work[request.candidate]
            work.replies.append((request, event))
            work.refusal = None
        elif request.purpose == ANALYZE:
            change(run, request.candidate, analysis=event.reply)


@step
def _call_failed(run: State, event: ev.CallFailed) -> None:
    request = _close_call(run, event.call)
    if event.billed or event.kind == "lost":
        run.usage.lost_calls += 1
        _book(run, request, event)
    if event.kind == "lost":
        _count_waste(run, request, MAX_WASTED, f"was lost, and may be billed. {event.cause}")
    elif event.kind in ("too_long", "refused"):
        if request.candidate is not None and request.asker is None:
            run.work[request.candidate].refusal = request, event
        if event.kind == "too_long":
            limit = run.prompt_limits.get(request.model, request.size)
            run.prompt_limits[request.model] = min(limit, request.size * 3 // 4)
            if event.context:
                run.contexts[request.model] = event.context
    elif event.kind in ("outage", "billing", "config") and not run.ending:
        fail(run, event.cause)


def _close_call(run: State, call: int) -> ev.CallRequested:
    run.flight.delays.pop(call, None)
    run.flight.progress.pop(call, None)
    del run.flight.since[f"call {call}"]
    return run.flight.calls.pop(call)


def _book(run: State, request: ev.CallRequested, end: ev.CallAnswered | ev.CallFailed) -> None:
    usage, cost, estimated = run.usage, end.cost, end.estimated
    if cost is None and request.reserved:  # Format 1 recorded no estimates.
        cost, estimated = request.reserved, True
    charge(usage, cost, estimated)
    usage.input_tokens += end.input_tokens or 0
    usage.output_tokens += end.output_tokens or 0
    run.replies.setdefault(request.model, ReplyStats()).bill_unknown = estimated
    if cost and _for_genes(run, request):
        usage.gene_cost += cost
    if cost and request.candidate is not None:
        change(run, request.candidate, cost=run.candidates[request.candidate].cost + cost)


def _for_genes(run: State, call: ev.CallRequested) -> bool:
    return call.asker == GENES or (call.candidate is not None and run.candidates[call.candidate].method == GENE_TRIAL)


def _note_reply(run: State, request: ev.CallRequested, reply: ev.CallAnswered) -> None:
    seen = run.replies[request.model]
    tokens, has_price = reply.output_tokens, reply.cost is not None or request.reserved
    if reply.finish in ("stop", "length") and (tokens is not None or has_price):
        if tokens is None:
            cut_at = request.max_tokens if reply.finish == "length" else None
            tokens = cut_at or len(run.texts.raw(reply.reply)) // BYTES_PER_TOKEN
        seen.count, seen.tokens, seen.longest = seen.count + 1, seen.tokens + tokens, max(seen.longest, tokens)
        seen.tiered = bool(reply.tier)
    most = MAX_WASTED if reply.cost else MAX_UNPAID_CUT_OFFS
    if reply.finish == "length":
        _count_waste(run, request, most, f"was cut off at the token limit. {_cut_off_advice(run, request)}")
    elif reply.finish == "repetition":
        _count_waste(run, request, most, "only repeated itself. Raise model.temperature, or use another model.")
    elif reply.finish == "refusal":
        said = " ".join(run.texts[reply.reply].split())[:200]
        advice = "Reword the task's description, or use another model."
        _count_waste(run, request, MAX_WASTED, f"was refused{f' ({said})' if said else ''}. {advice}")
    else:
        seen.wasted = 0


def _cut_off_advice(run: State, request: ev.CallRequested) -> str:
    if run.settings.model_options(request.model).max_tokens:
        return "Raise model.max_tokens, or lower model.reasoning_effort."
    if request.reserved and (request.max_tokens or 0) < MAX_REPLY_TOKENS:
        return "Raise --max-cost, or lower model.reasoning_effort."
    return "Lower model.reasoning_effort, or raise the server's own limit."


def _count_waste(run: State, request: ev.CallRequested, most: int, what: str) -> None:
    seen = run.replies[request.model]
    if request.call >= seen.next_try:
        seen.wasted, seen.next_try = seen.wasted + 1, run.requests
        if seen.wasted >= most and not run.ending:
            fail(run, f"{seen.wasted} tries in a row brought no usable reply from {request.model}. The last {what}")


@step
def _script_requested(run: State, event: ev.ScriptRequested) -> None:
    run.requests += 1
    run.flight.scripts[event.script] = event
    run.flight.since[f"script {event.script}"] = run.time


@step
def _script_finished(run: State, event: ev.ScriptFinished) -> None:
    del run.flight.scripts[event.script], run.flight.since[f"script {event.script}"]

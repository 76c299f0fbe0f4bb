"""Everything that the log holds on one candidate."""

from typing import Any

import msgspec

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ..errors import InputError
from ..prompts.calls import text_of
from ..prompts.diffs import unified_diff
from ..state.state import State


class Exchange(msgspec.Struct, frozen=True):
    purpose: str
    model: str
    system: str
    user: str
    reply: str | None = None
    """None while the call is in flight, or if it was lost."""
    reasoning: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    estimated: bool = False
    """Whether `cost` is an estimate."""
    failure: str = ""
    """Why no reply came."""


class Evaluation(msgspec.Struct, frozen=True):
    kind: str
    reason: str
    status: str
    score: float | None
    seconds: float
    metrics: dict[str, float]
    cases: tuple[float | None, ...]
    hidden: dict[str, float]
    feedback: str
    output: str
    picture: Any


class Dossier(msgspec.Struct, frozen=True):
    run: str
    candidate: int
    seq: int
    status: str
    score: float | None
    spread: float | None
    method: str
    operator: str
    model: str | None
    gene: str | None
    parents: tuple[int, ...]
    context: tuple[int, ...]
    reason: str
    """Why it was chosen."""
    tags: ev.Tags
    plan: str
    picked: str
    """Which of several proposals it is, and why."""
    code: str | None
    diff: str
    feedback: str
    calls: list[Exchange]
    allocations: list[ev.Allocated]
    evaluations: list[Evaluation]
    recheck: ev.WinnerChecked | None


def dossier(log: Log, run: State, number: int) -> Dossier:
    """As of the event that `run` has reached."""
    if not 0 <= number < len(run.candidates):
        last = f"Its last is {len(run.candidates) - 1}." if run.candidates else "It has none yet."
        raise InputError(f"Run '{run.name}' has no candidate {number}. {last}")
    candidate, texts = run.candidates[number], run.texts
    events = [record.event for record in log.about(run.name, number, run.seq)]
    choice = next(event.choice for event in events if isinstance(event, ev.CandidateChosen))
    answers = {event.call: event for event in events if isinstance(event, ev.CallAnswered | ev.CallFailed)}
    return Dossier(
        run=run.name,
        candidate=number,
        seq=candidate.seq,
        status=candidate.status,
        score=candidate.score,
        spread=candidate.spread,
        method=candidate.method,
        operator=candidate.operator,
        model=candidate.model,
        gene=candidate.gene,
        parents=candidate.parents,
        context=choice.context,
        reason=choice.reason,
        tags=candidate.tags,
        plan=texts[candidate.plan],
        picked=next((event.picked for event in events if isinstance(event, ev.CandidateWritten)), ""),
        code=texts[candidate.code] if candidate.code else None,
        diff="" if candidate.parent is None else diff(run, candidate.parent, number),
        feedback=texts[candidate.feedback],
        calls=[_exchange(run, each, answers.get(each.call)) for each in events if isinstance(each, ev.CallRequested)],
        allocations=[event for event in events if isinstance(event, ev.Allocated)],
        evaluations=[_evaluation(run, event) for event in events if isinstance(event, ev.EvaluationFinished)],
        recheck=run.checks.get(number),
    )


def diff(run: State, old: int, new: int) -> str:
    codes = run.candidates[old].code, run.candidates[new].code
    before, after = (run.texts[code].split("\n") for code in codes)
    return unified_diff(before, after, f"candidate {old}", f"candidate {new}") if all(codes) else ""


def _exchange(run: State, call: ev.CallRequested, answer: ev.CallAnswered | ev.CallFailed | None) -> Exchange:
    asked = Exchange(call.purpose, call.model, text_of(run, call.system), text_of(run, call.user))
    if answer is None:
        return asked
    ended = msgspec.structs.replace(
        asked,
        input_tokens=answer.input_tokens,
        output_tokens=answer.output_tokens,
        cost=answer.cost,
        seconds=answer.seconds,
        estimated=answer.estimated,
    )
    if isinstance(answer, ev.CallFailed):
        return msgspec.structs.replace(ended, failure=answer.cause)
    return msgspec.structs.replace(ended, reply=run.texts[answer.reply], reasoning=run.texts[answer.reasoning])


def _evaluation(run: State, result: ev.EvaluationFinished) -> Evaluation:
    return Evaluation(
        kind=result.kind,
        reason=result.reason,
        status=result.status,
        score=result.score,
        seconds=result.seconds,
        metrics=result.metrics,
        cases=result.cases,
        hidden=result.hidden,
        feedback=run.texts[result.feedback],
        output=run.texts[result.output],
        picture=_picture(run.texts[result.picture]),
    )


def _picture(text: str) -> Any:
    """None if there is none, or if the checker's is not strict JSON."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None

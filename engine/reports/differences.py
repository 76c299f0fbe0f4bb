"""Why two runs differ, and how two candidates do."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any, Literal

import msgspec

from ...eventlog import events as ev
from ...eventlog.listing import list_runs
from ...eventlog.reader import Log
from ...eventlog.records import Record
from ..config.keys import dotted
from ..errors import InputError
from ..loop.replay import state_at
from ..prompts.calls import text_of
from ..prompts.diffs import unified_diff
from ..state.state import State
from .ancestry import Ancestry
from .blame import best_candidate

_CAUSES: dict[type[ev.Event], str] = {
    ev.HintGiven: "the hints differ",
    ev.PolicyChanged: "a policy changed course differently",
    ev.CandidateChosen: "the search chose differently",
    ev.CallRequested: "the prompts differ",
    ev.CallAnswered: "the model replied differently",
    ev.CandidateWritten: "the programs differ",
    ev.CandidateSettled: "the same program got different results",
}
"""The events that make up a search's course."""
_UNITS = ("candidates", "evaluations", "dollars")


class Divergence(msgspec.Struct, frozen=True):
    """The first step that two runs do not share."""

    seq: tuple[int | None, int | None]
    """Its event in each run. None in a run that has ended by then."""
    candidate: int | None
    cause: str
    diff: str


class EqualCost(msgspec.Struct, frozen=True):
    """Each run's best after as much as the cheaper one spent."""

    unit: str
    amount: float
    totals: tuple[float, float]
    best_scores: tuple[float | None, float | None]
    better: str | None
    """The run that is ahead by a real gain, if their scores can be compared."""


class RunDiff(msgspec.Struct, frozen=True):
    runs: tuple[str, str]
    same_task: bool
    settings: dict[str, tuple[Any, Any]]
    """Those that differ, as they last stood."""
    divergence: Divergence | None
    equal_cost: list[EqualCost]
    kind: Literal["runs"] = "runs"


class Side(msgspec.Struct, frozen=True):
    run: str
    candidate: int
    score: float | None
    plan: str


class CandidateDiff(msgspec.Struct, frozen=True):
    candidates: tuple[Side, Side]
    same_task: bool
    diff: str
    kind: Literal["candidates"] = "candidates"


def diff(log: Log, one: str, other: str) -> RunDiff | CandidateDiff:
    """Each is a run or `RUN:N`. Beside a candidate, a run stands for its best."""
    (a, first), (b, second) = _parse(log, one), _parse(log, other)
    if first is None and second is None:
        return diff_runs(log, a, b)
    first, second = (best_candidate(log, run) if n is None else n for run, n in ((a, first), (b, second)))
    return diff_candidates(log, (a, first), (b, second))


def _parse(log: Log, typed: str) -> tuple[str, int | None]:
    """A number alone is a candidate of the latest run."""
    run, _, number = typed.rpartition(":")
    if log.has_run(typed) or not number.isdecimal():
        return log.find_run(typed), None
    return log.find_run(run or None), int(number)


def diff_candidates(log: Log, *pair: tuple[str, int]) -> CandidateDiff:
    sides, programs, tasks = [], [], set()
    for run, number in pair:
        ancestry = Ancestry(log, run)
        if (found := ancestry[number]).code is None:
            raise InputError(f"Candidate {number} of run '{run}' has no program.")
        sides.append(Side(run, number, found.score, log.texts[found.plan]))
        programs.append(ancestry.lines(number))
        tasks.add(ancestry.task.fingerprint)
    one, other = (f"{run}:{number}" for run, number in pair)
    return CandidateDiff((sides[0], sides[1]), len(tasks) == 1, unified_diff(programs[0], programs[1], one, other))


def diff_runs(log: Log, one: str, other: str) -> RunDiff:
    a, b = state_at(log, one), state_at(log, other)
    same_task = (a.task.fingerprint, a.task.direction) == (b.task.fingerprint, b.task.direction)
    before, after = _settings(log, a), _settings(log, b)
    settings = {key: pair for key in before | after if (pair := (before.get(key), after.get(key)))[0] != pair[1]}
    judge, results = max(a.judge, b.judge, key=lambda each: each.noise), []
    for unit in _UNITS:
        totals = _total(a, unit), _total(b, unit)
        if amount := min(totals):
            scores = _best_within(a, unit, amount), _best_within(b, unit, amount)
            better = one if judge.improves(*scores) else other if judge.improves(*scores[::-1]) else None
            results.append(EqualCost(unit, amount, totals, scores, better if same_task else None))
    return RunDiff((one, other), same_task, settings, _divergence(log, a, b), results)


def _settings(log: Log, run: State) -> dict[str, Any]:
    given = {key.removeprefix("options."): value for key, value in dotted(msgspec.to_builtins(run.settings)).items()}
    if run.task.format == "imported":  # The rest are defaults, which say nothing of the tool that made it.
        given = {key: given[key] for key in ("search", "models")}
    version = run.engine.versions.get("evolog") if run.engine else None
    return {"task": run.task.name, "forked_from": list_runs(log, run.name)[0].forked_from, "evolog": version} | given


def _total(run: State, unit: str) -> float:
    """0 if it is not known."""
    usage = run.usage
    if unit == "dollars":
        return 0 if usage.unpriced_calls else usage.cost
    return usage.full_evaluations if unit == "evaluations" else len(run.candidates) - run.statuses.get("pending", 0)


def _best_within(run: State, unit: str, amount: float) -> float | None:
    best = None
    for candidate in (run.candidates[each] for each in run.improvements):
        evaluations, _, dollars = candidate.settled_at
        spent = {"candidates": candidate.id + 1, "evaluations": evaluations, "dollars": dollars}[unit]
        if spent <= amount or amount == _total(run, unit):
            best = candidate.score
    return best


def _divergence(log: Log, a: State, b: State) -> Divergence | None:
    types = [kind.type for kind in _CAUSES]
    for one, other in zip_longest(*(log.records(run.name, until=run.seq, types=types) for run in (a, b))):
        if one and other and one.event.type == other.event.type and _substance(one.event) == _substance(other.event):
            continue
        seqs, event = (one.seq if one else None, other.seq if other else None), (one or other).event
        candidate = getattr(event, "candidate", None)
        if one is None or other is None:
            return Divergence(seqs, candidate, f"'{(b if one else a).name}' ends there, and the other goes on", "")
        is_same_step = (type(event), candidate) == (type(other.event), getattr(other.event, "candidate", None))
        cause = _CAUSES[type(event)] if is_same_step else "different things happened next"
        return Divergence(seqs, candidate, cause, unified_diff([*_lines(a, one)], [*_lines(b, other)], a.name, b.name))
    return None


def _substance(event: ev.Event) -> object:
    """What bears on the search, without call numbers, timings, or a method's words for its choice."""
    match event:
        case ev.CandidateChosen(choice=choice):
            return event.candidate, event.model, event.guidance, msgspec.structs.replace(choice, reason="", tags={})
        case ev.CallRequested():
            return event.candidate, event.model, event.system, event.user
        case ev.CallAnswered():
            return event.candidate, event.reply
        case ev.CandidateWritten():
            return event.candidate, event.code
        case ev.CandidateSettled():
            return event.candidate, event.status, event.score
    return event


def _lines(run: State, record: Record) -> Iterator[str]:
    event = record.event
    if isinstance(event, ev.CallRequested):
        fields, texts = {"model": event.model}, [text_of(run, event.system), text_of(run, event.user)]
    else:
        fields = {} if isinstance(event, ev.CallAnswered) else dotted(msgspec.to_builtins(event))
        texts = [run.texts[key] for key in event.texts()]
    hidden = {*event.texts(), getattr(event, "digest", "")}
    yield event.type
    yield from (f"{key}: {value}" for key, value in fields.items() if str(value) not in hidden)
    yield from chain.from_iterable(text.splitlines() for text in texts)

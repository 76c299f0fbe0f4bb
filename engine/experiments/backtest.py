"""A recorded run on the loop again, under an allocator that is shown only the scores that it asks for."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any, ClassVar, cast

import msgspec
from msgspec.structs import replace

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ..config.overrides import Overrides, with_overrides
from ..errors import InputError, SetupError
from ..loop.replay import state_at
from ..policies.allocation.allocator import in_full
from ..policies.policy import Contributor, Policy
from ..policies.registry import built_in, create
from ..runs.launch import REAL, Outside, connect_model
from ..settings import STOP_RULES, Settings, cores
from ..state.state import Candidate, State, Work
from ..tasks.contract import Outcome, Trial
from .in_memory import NoEvaluator, NoSearch, engine_in_memory

BATCH = 8
"""Runs that a process takes at a time."""
RECORDED = "recorded"


class Totals(msgspec.Struct):
    """Over valid candidates. In a run that has no case scores, a candidate counts as one case."""

    cases_total: int = 0
    cases_used: int = 0
    candidates: int = 0
    full_evaluations: int = 0
    new_bests: int = 0
    new_bests_found: int = 0
    final_bests_found: int = 0
    """Runs whose best score was found."""
    unobserved: int = 0
    """Candidates left out because the recorded run itself did not evaluate them in full."""
    caseless: int = 0
    """Candidates with no record of their cases, for which no partial evaluation could be offered."""
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


def settings_for(given: Overrides) -> Settings:
    settings = with_overrides(Settings(workers=1), given, {})
    if settings.allocator == "as-needed":
        raise InputError("`as-needed` chooses by a live run's timings. Backtest `adaptive`, which it chooses.")
    if settings.allocator == "agent" and settings.guide_model is None:
        raise InputError("`agent` asks a model about every candidate, in a backtest too. Name one with --model.")
    if stop_rules := [rule for rule in STOP_RULES if getattr(settings, rule) is not None]:
        raise InputError(f"A backtest replays whole runs, so it takes no {stop_rules[0]}. Name fewer runs instead.")
    return settings


def backtests(db: Path, names: Sequence[str], settings: Settings) -> Iterator[Totals]:
    """Of each run in turn, on every core. A model is asked about one run at a time."""
    batches = [names[start : start + BATCH] for start in range(0, len(names), BATCH)]
    if len(batches) < 2 or settings.allocator == "agent":
        yield from chain.from_iterable(_batch(db, settings, [name]) for name in names)
        return
    with ProcessPoolExecutor(min(cores(), len(batches))) as pool:
        yield from chain.from_iterable(pool.map(partial(_batch, db, settings), batches))


def _batch(db: Path, settings: Settings, names: Sequence[str]) -> list[Totals]:
    with Log(db) as log:
        return [backtest(log, name, settings) for name in names]


def backtest(log: Log, name: str, settings: Settings, outside: Outside = REAL) -> Totals:
    """Nothing is written to the log, and nothing carries over from one run to the next."""
    recorded = state_at(log, name)
    if not recorded.task.cases and settings.allocator != "agent":  # Only a model can reject what it has not run.
        return _totals(recorded, recorded, {})
    seed = Random(f"{settings.seed} {name}").getrandbits(31)
    settings = replace(settings, seed=seed, search=recorded.settings.search, min_gain=recorded.settings.min_gain)
    # A record has one score for each candidate, and none of its early stages.
    settings = replace(settings, noise_repeats=0, budget=len(recorded.candidates) + 1)
    run = State(name, log.texts, replace(recorded.task, stages=0, initial=None), settings)
    scores = _RecordedScores(run, _results(log, recorded))
    policies: dict[str, Policy] = {
        "allocator": create(built_in(settings.allocator), settings),
        "recorded": _RecordedCandidates(candidates=recorded.candidates, scores=scores),
        "search": NoSearch(),
    }

    async def rerun() -> None:
        async with AsyncExitStack() as stack:
            names = [settings.guide_model] if settings.allocator == "agent" and settings.guide_model else []
            models = {name: connect_model(stack, name, settings, outside)[0] for name in names}
            await engine_in_memory(log, run, policies, models, scores).run()

    try:
        asyncio.run(rerun())
    finally:
        log.texts.forget_unwritten()
    if run.status == "failed":
        raise SetupError(run.reason)
    return _totals(recorded, run, scores.shown)


def _totals(recorded: State, run: State, shown: dict[int, set[int]]) -> Totals:
    """`shown` has the cases that partial evaluations ran, for each candidate that has case scores."""
    totals, best, cases = Totals(unobserved=recorded.statuses.get("discarded", 0)), None, run.task.cases or 1
    judge = replace(recorded.judge, noise=0.0)
    for candidate in (each for each in recorded.candidates if each.score is not None):
        evaluated = run.candidates[candidate.id].score is not None
        new_best = not candidate.passed_over and judge.improves(candidate.score, best)
        best = candidate.score if new_best else best
        totals.candidates += 1
        totals.caseless += candidate.id not in shown
        totals.cases_total += cases
        totals.cases_used += cases if evaluated else len(shown.get(candidate.id, ()))
        totals.full_evaluations += evaluated
        totals.new_bests += new_best
        totals.new_bests_found += new_best and evaluated
    totals.final_bests_found = int(best is not None and not judge.improves(best, run.best_score))
    if run is not recorded:
        totals.model_calls, totals.cost = run.usage.calls, run.usage.cost
        totals.input_tokens, totals.output_tokens = run.usage.input_tokens, run.usage.output_tokens
    return totals


def _results(log: Log, run: State) -> dict[int, Outcome]:
    """What each candidate that ran came to: its recorded verdict, with the cases of its first whole evaluation."""
    results = {each.id: Outcome(cast(Any, each.status)) for each in run.candidates if each.buggy}
    for record in log.records(run.name, until=run.seq, types=[ev.EvaluationFinished.type]):
        event = record.event
        assert isinstance(event, ev.EvaluationFinished)
        if event.kind == "full" and (score := run.candidates[event.candidate].score) is not None:
            cases = tuple(case for case in event.cases if case is not None)
            outcome = Outcome("scored", score, event.metrics, cases if len(cases) == run.task.cases else ())
            results.setdefault(event.candidate, outcome)
    return results


class _RecordedScores(NoEvaluator):
    """An evaluator that looks up its answers. A failure is taken to show at once."""

    def __init__(self, run: State, results: dict[int, Outcome]) -> None:
        self._run, self.results = run, results
        self.shown: dict[int, set[int]] = {candidate: set() for candidate, each in results.items() if each.cases}

    async def evaluate(self, trial: Trial) -> Outcome:
        (candidate,) = self._run.flight.evaluations
        result = self.results[candidate]
        if trial.cases is None or result.score is None:
            return result
        shown = self.shown[candidate]
        shown.update(trial.cases)
        cases = tuple(score if case in shown else None for case, score in enumerate(result.cases))
        return Outcome("scored", math.fsum(each / len(shown) for each in cases if each is not None), cases=cases)


class _RecordedCandidates(Contributor, kw_only=True):
    """Proposes and writes the recorded candidates in their order."""

    name: ClassVar[str] = RECORDED
    candidates: list[Candidate]
    scores: _RecordedScores

    def propose(self, run: State, rng: Random) -> ev.CandidateChosen | None:
        if len(run.candidates) == len(self.candidates):
            return None
        recorded = self.candidates[len(run.candidates)]
        choice = ev.Choice(operator=recorded.operator, reason=RECORDED, parents=recorded.parents)
        return ev.CandidateChosen(recorded.id, recorded.method, RECORDED, choice)

    def conclude(self, run: State) -> ev.Event | None:
        for recorded in (self.candidates[each] for each in run.work if run.candidates[each].code is None):
            if recorded.id not in self.scores.results:
                return ev.CandidateSettled(recorded.id, "unparsable")
            return ev.CandidateWritten(recorded.id, recorded.code or run.texts.put(""), str(recorded.id), recorded.plan)
        return None

    def allocate(self, run: State, work: Work) -> ev.Allocated | None:
        result = self.scores.results[work.candidate]
        indivisible = run.task.cases and result.score is not None and not result.cases
        return in_full(work, "its cases were not recorded") if indivisible else None

"""A recorded run, replayed through an allocator that is shown only the scores that it asks for."""

import asyncio
import math
from random import Random

import msgspec
from msgspec.structs import replace

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ...eventlog.records import Record
from ..config.overrides import Overrides, with_overrides
from ..errors import InputError, SetupError
from ..loop import evaluating
from ..loop.fold import Fold
from ..loop.replay import replay
from ..models.model import ModelError, Request
from ..models.retry import RetryingModel
from ..policies.allocation.allocator import Allocator, in_full
from ..policies.policy import Action
from ..policies.registry import built_in, create
from ..prompts import calls
from ..prompts.calls import Ask
from ..runs.launch import REAL, Outside
from ..settings import STOP_RULES, Settings
from ..state.state import INITIAL, Candidate, State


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


def backtest(log: Log, name: str, settings: Settings, outside: Outside = REAL) -> Totals:
    """Nothing is written to the log, and nothing carries over from one run to the next."""

    async def run() -> Totals:
        if settings.allocator != "agent":
            return await _Rerun(log, name, settings, None).run()
        assert settings.guide_model
        options = settings.model_options(settings.guide_model)
        model = outside.connect(settings.guide_model, options)
        try:
            return await _Rerun(log, name, settings, RetryingModel(model, options.patience)).run()
        finally:
            await model.aclose()

    try:
        return asyncio.run(run())
    except ModelError as error:
        raise SetupError(str(error)) from error
    finally:
        log.texts.forget_unwritten()


class _Rerun:
    def __init__(self, log: Log, name: str, settings: Settings, model: RetryingModel | None) -> None:
        self._recorded = recorded = replay(log, name).run
        self._results = _full_results(log, recorded)
        self._model = model
        seed = Random(f"{settings.seed} {name}").getrandbits(31)
        settings = replace(settings, seed=seed, search=recorded.settings.search)
        # A record has one measurement of each candidate, and none of its early stages.
        task = replace(recorded.task, stages=0)
        allocator = create(built_in(settings.allocator), settings)
        assert isinstance(allocator, Allocator)
        self._allocator, self._run = allocator, State(name, log.texts, task, settings)
        self._fold = Fold(self._run, {"allocator": allocator}, {})

    async def run(self) -> Totals:
        run, totals, best = self._run, Totals(), None
        for candidate in self._recorded.candidates:
            result = self._results.get(candidate.id)
            cases_used = await self._rerun(candidate, result)
            totals.unobserved += candidate.status == "discarded"
            if result and result.score is not None:
                evaluated, new_best = run.candidates[candidate.id].score is not None, run.beats(result.score, best)
                best = result.score if new_best else best
                totals.candidates += 1
                totals.caseless += not _has_cases(run, result)
                totals.cases_total += run.task.cases or 1
                totals.cases_used += (run.task.cases or 1) if evaluated else cases_used
                totals.full_evaluations += evaluated
                totals.new_bests += new_best
                totals.new_bests_found += new_best and evaluated
        totals.final_bests_found = int(best is not None and run.best_score == best)
        usage = run.usage
        totals.model_calls, totals.cost = usage.calls, usage.cost
        totals.input_tokens, totals.output_tokens = usage.input_tokens, usage.output_tokens
        return totals

    async def _rerun(self, candidate: Candidate, result: ev.EvaluationFinished | None) -> int:
        """Take one candidate to its verdict. Returns how many of its cases partial evaluations have shown."""
        run, number = self._run, candidate.id
        choice = ev.Choice(operator=candidate.operator, reason="recorded", parents=candidate.parents)
        self._record(ev.CandidateChosen(number, candidate.method, candidate.model, choice))
        if candidate.code:
            self._record(ev.CandidateWritten(number, candidate.code, str(number), candidate.plan))
        if result is None:
            self._record(
                ev.CandidateSettled(number, "unparsable" if candidate.status == "pending" else candidate.status)
            )
            return 0
        work, shown = run.work[number], set[int]()
        indivisible = run.task.cases and result.score is not None and not _has_cases(run, result)
        whole = candidate.operator == INITIAL or indivisible
        while not (work.results and work.results[-1].kind == "full") and not evaluating.verdict(run, work):
            if work.allocation is None:
                await self._carry_out(
                    in_full(work, "no choice") if whole else self._allocator.allocate(run, work, self._rng())
                )
            elif request := evaluating.next_evaluation(run, work):
                shown.update(request.cases or ())
                self._record(request)
                self._record(_shown(result, request, shown))
        self._record(evaluating.verdict(run, work) or ev.CandidateSettled(number, "scored", result.score))
        while action := self._allocator.act(run, self._rng()):
            await self._carry_out(action)
        return len(shown)

    async def _carry_out(self, action: Action | None) -> None:
        if isinstance(action, ev.Event):
            return self._record(action)
        run = self._run
        assert isinstance(action, Ask) and self._model
        call = calls.request(run, action, self._allocator.name)
        assert call
        self._record(call)
        prompt = Request(calls.text_of(run, call.system), calls.text_of(run, call.user), call.max_tokens)
        try:
            reply, seconds = await self._model.complete(prompt, lambda cause, wait: None, False)
        except ModelError as error:
            if error.kind != "too_long" and error.kind != "refused":
                raise
            return self._record(ev.CallFailed(call.call, error.kind, str(error), error.context))
        answer = ev.CallAnswered(call.call, run.texts.put(reply.text), reply.finish, seconds, call.candidate)
        usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens, "cost": reply.cost}
        return self._record(replace(answer, **usage))

    def _record(self, event: ev.Event) -> None:
        self._fold.apply(Record(self._run.seq + 1, 0.0, event))

    def _rng(self) -> Random:
        return Random(self._run.settings.seed + self._run.seq)


def _full_results(log: Log, run: State) -> dict[int, ev.EvaluationFinished]:
    """The evaluation on which each candidate's verdict rests. A failure in a partial one is a verdict too."""
    latest: dict[int, ev.EvaluationFinished] = {}
    decisive = {}
    for record in log.records(run.name, until=run.seq, types=(ev.EvaluationFinished.type, ev.CandidateSettled.type)):
        if isinstance(event := record.event, ev.EvaluationFinished):
            latest[event.candidate] = event
        elif isinstance(event, ev.CandidateSettled) and event.candidate in latest:
            decisive[event.candidate] = latest.pop(event.candidate)
    return {each.id: decisive[each.id] for each in run.candidates if each.id in decisive and _ran(each)}


def _ran(candidate: Candidate) -> bool:
    return candidate.score is not None or candidate.buggy


def _has_cases(run: State, result: ev.EvaluationFinished) -> bool:
    return 0 < len(result.cases) == run.task.cases and None not in result.cases


def _shown(result: ev.EvaluationFinished, request: ev.EvaluationRequested, cases: set[int]) -> ev.EvaluationFinished:
    """What the request would have brought. A failure is taken to show at once."""
    number, kind, reason = request.candidate, request.kind, request.reason
    if result.score is None:
        return ev.EvaluationFinished(number, kind, reason, result.status, 0.0)
    if kind == "full":
        return ev.EvaluationFinished(number, kind, reason, "scored", 0.0, result.score, result.metrics, result.cases)
    scores = tuple(score if case in cases else None for case, score in enumerate(result.cases))
    mean = math.fsum(score / len(cases) for score in scores if score is not None)
    return ev.EvaluationFinished(number, kind, reason, "scored", 0.0, mean, cases=scores)

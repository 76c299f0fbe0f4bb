"""Doing what the log requests: calling models and running the sandbox. Each result goes back as an event."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from ...eventlog import events as ev
from ...eventlog.texts import Texts, text_id
from ..generators.generator import Services, Sessions
from ..models.retry import RetryingModel
from ..models.texts import storable
from ..state.agents import CODER, AgentRequest
from ..state.state import CONFIRM, Request, State
from ..tasks.contract import Evaluator, Outcome, Reporter, Trial
from .calls import Calls


class _Attachments(list[bytes]):
    """Texts on their way to the log."""

    def put(self, text: str) -> ev.TextId:
        self.append(storable(text).encode())
        return text_id(self[-1])

    def put_any(self, text: str) -> ev.TextId | None:
        return self.put(text) if text else None


@dataclass(frozen=True)
class _Tracker:
    candidate: int
    post: Callable[[ev.Event], None]

    def placed(self, worker: str) -> None:
        self.post(ev.EvaluationPlaced(self.candidate, worker))

    def lost(self, worker: str, cause: str) -> None:
        self.post(ev.EvaluationLost(self.candidate, worker, cause))


class Effects:
    def __init__(
        self,
        models: Mapping[str, RetryingModel],
        evaluator: Evaluator,
        wake: Callable[[], None],
        sessions: Sessions | None,
    ) -> None:
        self._sessions = sessions
        self.calls = Calls(models, self._post)
        self._evaluator = evaluator
        self._wake = wake
        self._tasks: dict[int, tuple[Request, asyncio.Task[None]]] = {}
        """By the identity of the request, since one that is dropped and made again looks the same."""
        self._dying: set[asyncio.Task[None]] = set()
        self._results: list[tuple[ev.Event, list[bytes]]] = []
        self.error: BaseException | None = None
        """A fault of the machinery, which ends the run."""
        self._warned: set[str] = set()
        self._reports = ExitStack()
        if isinstance(evaluator, Reporter):
            self._reports.enter_context(evaluator.reporting(self._post))

    def take_results(self, texts: Texts) -> list[ev.Event]:
        results, self._results = self._results, []
        for _, attachments in results:
            for attachment in attachments:
                texts.put(attachment)
        return [event for event, _ in results]

    def follow(self, run: State) -> None:
        """Start what is newly in flight, and cancel what no longer is. Tasks get copies and never read the state."""
        wanted = {id(request): request for request in run.flight.requests()}
        for key in self._tasks.keys() - wanted.keys():
            self._cancel(key)
        for key, request in wanted.items():
            if key not in self._tasks:
                task = asyncio.create_task(self._work(run, request))
                task.add_done_callback(self._ended)
                self._tasks[key] = request, task
        self.calls.follow(run)

    async def close(self) -> None:
        self._reports.close()
        for key in list(self._tasks):
            self._cancel(key)
        await asyncio.gather(*self._dying, return_exceptions=True)

    def _cancel(self, key: int) -> None:
        _, task = self._tasks.pop(key)
        if task.cancel():
            self._dying.add(task)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._dying.discard(task)
        if not task.cancelled() and task.exception():
            self.error = self.error or task.exception()
            self._wake()

    def _post(self, event: ev.Event, texts: list[bytes] | None = None) -> None:
        self._results.append((event, texts or []))
        self._wake()

    def _work(self, run: State, request: Request) -> Coroutine[Any, Any, None]:
        if isinstance(request, ev.CallRequested) and request.asker != CODER:
            return self.calls.start(run, request)
        if isinstance(request, ev.CallRequested | AgentRequest):
            assert self._sessions
            return self._sessions.carry_out(run, request, Services(self._post, self.calls.start, self._evaluator))
        if isinstance(request, ev.ScriptRequested):
            return self._script(request, run.texts[request.code], msgspec.json.decode(run.texts[request.args]))
        return self._evaluate(request, _trial(run, request))

    async def _script(self, script: ev.ScriptRequested, code: str, args: list[Any]) -> None:
        value, error = await self._evaluator.call(code, script.function, args, script.seed)
        try:
            value = msgspec.json.decode(msgspec.json.encode(value))  # As a replay will read it.
        except (ValueError, OverflowError, msgspec.MsgspecError) as problem:
            value, error = None, f"Its result is not plain JSON: {problem}"
        self._post(ev.ScriptFinished(script.script, value, storable(error)))

    async def _evaluate(self, request: ev.EvaluationRequested, trial: Trial) -> None:
        began = time.monotonic()
        outcome = await self._evaluator.evaluate(replace(trial, tracker=_Tracker(request.candidate, self._post)))
        texts = _Attachments()
        result = ev.EvaluationFinished(
            candidate=request.candidate,
            kind=request.kind,
            reason=request.reason,
            status=outcome.status,
            seconds=round(outcome.seconds or time.monotonic() - began, 4),
            score=None if outcome.score is None else float(outcome.score),
            metrics=_finite(outcome.metrics),
            cases=outcome.cases,
            stage=outcome.stage,
            feedback=texts.put_any(outcome.feedback),
            output=texts.put_any(outcome.output),
            picture=texts.put_any(outcome.picture),
            fault=storable(outcome.fault),
            hidden=_finite(outcome.hidden),
            pairs=outcome.pairs,
        )
        for topic in sorted(outcome.warnings.keys() - self._warned):
            self._warned.add(topic)
            self._post(ev.TaskWarned(topic, storable(outcome.warnings[topic])))
        self._post(result, texts)


def _trial(run: State, request: ev.EvaluationRequested) -> Trial:
    work = run.work.get(request.candidate)
    last = work.results[-1] if work and work.results else None
    earlier = _outcome(run.texts, last) if last and last.kind == "partial" else None
    code = run.texts[run.candidates[request.candidate].code]
    purpose: Literal["first", "confirmation", "final"]
    purpose = "final" if run.ending and not work else "confirmation" if request.reason == CONFIRM else "first"
    best = run.best if work else None
    to_beat = (best.score, run.texts[best.code]) if best else (None, None)
    return Trial(code, request.seed, request.cases, request.stage, earlier, purpose, *to_beat)


def _outcome(texts: Texts, result: ev.EvaluationFinished) -> Outcome:
    feedback, output, picture = texts[result.feedback], texts[result.output], texts[result.picture]
    return Outcome("scored", result.score, result.metrics, result.cases, feedback, output, picture, result.stage)


def _finite(numbers: dict[str, float]) -> dict[str, float]:
    return {storable(name): float(value) for name, value in numbers.items() if math.isfinite(value)}

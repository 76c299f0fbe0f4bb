"""Calling models. However a call ends, its end is posted as an event, with what it cost."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from msgspec.structs import replace

from ...eventlog import events as ev
from ...eventlog.texts import text_id
from ..models.model import ModelError, Reply, Request
from ..models.retry import RetryingModel
from ..models.texts import storable
from ..prompts.calls import text_of
from ..state.money import Estimate
from ..state.state import State

PROGRESS_SECONDS = 5.0, 30.0
"""The least and the most time between two reports on one call."""

Post = Callable[[ev.Event, list[bytes]], None]


class Calls:
    def __init__(self, models: Mapping[str, RetryingModel], post: Post) -> None:
        self._models, self._post = models, post
        self._open: set[_Call] = set()
        self._draining = False

    @property
    def pending(self) -> bool:
        return bool(self._open)

    def start(
        self, run: State, request: ev.CallRequested, model: RetryingModel | None = None
    ) -> Coroutine[Any, Any, None]:
        """`model` takes the place of the one that the request names."""
        call = _Call(request, Estimate(run, request), self._post)
        system, user = text_of(run, request.system), text_of(run, request.user)
        prompt = Request(system, user, request.max_tokens, request.cache_marks, call.advance, request.reserved > 0)
        self._open.add(call)
        return self._run(call, model or self._models[request.model], prompt)

    def follow(self, run: State) -> None:
        """A run that is ending sends nothing more, and waits for what it has sent unless it is told twice to stop."""
        self._draining = run.stopping or run.ending is not None
        if run.stops > 1:
            self.abandon()
        elif self._draining:
            self._end([call for call in self._open if not call.sent])

    def abandon(self) -> None:
        self._end(list(self._open))

    def _end(self, calls: "list[_Call]") -> None:
        for call in sorted(calls, key=lambda call: call.request.call):
            self._open.remove(call)
            call.give_up()

    async def _run(self, call: "_Call", model: RetryingModel, prompt: Request) -> None:
        def delayed(cause: str, wait: float) -> None:
            call.sent = False
            if self._draining:
                self._end([call])
            else:
                self._post(ev.CallDelayed(call.request.call, storable(cause), wait), [])

        if call not in self._open:
            return
        call.task = asyncio.current_task()
        try:
            reply = await model.complete(prompt, delayed)
        except ModelError as error:
            if call in self._open:
                call.failed(error)
        else:
            if call in self._open:
                call.answered(reply)
        finally:
            self._open.discard(call)
            call.stop_reporting()


class _Call:
    def __init__(self, request: ev.CallRequested, estimate: Estimate, post: Post) -> None:
        self.request, self._estimate, self._post = request, estimate, post
        self.task: asyncio.Task[Any] | None = None
        self.sent = False
        """Whether an attempt is under way, and so may be billed."""
        self._began, self._tokens = time.monotonic(), 0
        self._timer: asyncio.TimerHandle | None = None

    def advance(self, tokens: int) -> None:
        """An attempt has begun, or more of its reply has come."""
        self._tokens = tokens
        if not self.sent:
            self.sent, self._began = True, time.monotonic()
            self._report_later()

    def answered(self, reply: Reply) -> None:
        texts = [storable(text).encode() for text in (reply.text, reply.reasoning)]
        cost = reply.cost
        if cost is None and (self.request.reserved or reply.finish == "repetition"):
            cost = self._estimate.after(self._tokens)
        answer = ev.CallAnswered(
            call=self.request.call,
            candidate=self.request.candidate,
            reply=text_id(texts[0]),
            reasoning=text_id(texts[1]) if texts[1] else None,
            finish=reply.finish,
            seconds=self._seconds,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cached_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
            cost=cost,
            estimated=reply.estimated or cost != reply.cost,
            tier=storable(reply.tier),
            notes=tuple(map(storable, reply.notes)),
        )
        self._post(answer, texts)

    def failed(self, error: ModelError) -> None:
        kind = error.kind if error.kind != "retry" else "lost" if error.maybe_billed else "outage"
        failure = ev.CallFailed(self.request.call, kind, storable(str(error)), error.context, self.request.candidate)
        self._post(self._billed(failure, error.partial) if error.maybe_billed else failure, [])

    def give_up(self) -> None:
        call, candidate = self.request.call, self.request.candidate
        if self.sent:
            cause = "The run was ended before the reply came."
            self._post(self._billed(ev.CallFailed(call, "abandoned", cause, candidate=candidate), None), [])
        else:
            self._post(ev.CallFailed(call, "cancelled", "The run ended before it was sent.", candidate=candidate), [])
        self.stop_reporting()
        if self.task:
            self.task.cancel()

    def stop_reporting(self) -> None:
        if self._timer:
            self._timer.cancel()

    @property
    def _seconds(self) -> float:
        return round(time.monotonic() - self._began, 4)

    def _billed(self, failure: ev.CallFailed, partial: Reply | None) -> ev.CallFailed:
        known = partial or Reply("")
        cost = self._estimate.after(self._tokens) if known.cost is None else known.cost
        return replace(
            failure,
            billed=True,
            cost=cost,
            estimated=bool(cost) and known.cost is None,
            input_tokens=known.input_tokens,
            output_tokens=known.output_tokens,
            seconds=self._seconds,
        )

    def _report_later(self) -> None:
        self.stop_reporting()
        least, most = PROGRESS_SECONDS
        self._timer = asyncio.get_running_loop().call_later(min(max(least, self._seconds / 2), most), self._report)

    def _report(self) -> None:
        if self.sent:
            self._post(ev.CallProgress(self.request.call, self._tokens, round(self._seconds, 1)), [])
            self._report_later()

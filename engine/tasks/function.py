"""A task whose checker is the user's own Python function. It runs in their process, and nothing executes the text."""

import asyncio
import hashlib
import inspect
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, cast

import msgspec

from ...eventlog.events import Direction, Task, TextId
from ...eventlog.texts import text_id
from ...sandbox import Backend, Sandbox, SandboxError
from ..errors import InputError, SetupError
from ..models.secrets import redact
from .contract import Evaluator, Host, LoadedTask, Outcome, Trial
from .outcomes import bad_score, clip, from_verdict, merge_cases
from .runner import call_untrusted

FORMAT = "function"


@dataclass
class Checker:
    function: Callable[..., Any]
    examples: Sequence[Any] = ()
    """Each is a case, and the function's second argument."""
    holdout: Sequence[Any] = ()
    in_thread: Callable[[Callable[[], Any]], Awaitable[Any]] = asyncio.to_thread
    """Runs a plain function without blocking the engine."""
    error: Exception | None = None
    """What the function raised on the initial text."""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"`evaluate` must be a function, not {self.function!r:.60}.")
        if self.holdout and not self.examples:
            raise InputError("`holdout` needs `examples`, since `evaluate` is given one of them at a time.")

    @property
    def fingerprint(self) -> str:
        """Of its source and its examples. What it takes from a closure or a file cannot be seen."""
        source = getattr(self.function, "__qualname__", type(self.function).__qualname__)
        with suppress(OSError, TypeError):
            source = inspect.getsource(self.function)
        examples: Any = (len(self.examples), len(self.holdout))
        with suppress(TypeError):
            examples = msgspec.json.encode((self.examples, self.holdout), order="deterministic")
        return hashlib.sha256(repr((source, examples)).encode()).hexdigest()[:16]

    def task(self, text: str, description: str, direction: Direction, language: str) -> LoadedTask:
        content = text.encode(errors="replace")
        name = getattr(self.function, "__name__", "")
        task = Task(
            name=name if name.isidentifier() else "evolve",
            format=FORMAT,
            fingerprint=self.fingerprint,
            description=description or "Improve this text, so that it scores better.",
            direction=direction,
            language=language,
            program="text.txt",
            initial=text_id(content),
            cases=len(self.examples),
        )
        return LoadedTask(task, {text_id(content): content})

    @asynccontextmanager
    async def open(self, task: Task, read: Callable[[TextId], bytes], host: Host) -> AsyncIterator[Evaluator]:
        if host.cluster:
            raise InputError("Your function runs in this process, so it cannot be evaluated on a cluster.")
        assert task.initial
        async with AsyncExitStack() as stack:
            yield _Evaluator(self, task, read(task.initial).decode(), host, stack)


@dataclass
class _Evaluator:
    checker: Checker
    task: Task
    initial: str
    host: Host
    stack: AsyncExitStack
    _scripts: Sandbox | None = None
    _held_out: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def sandbox(self) -> dict[str, Any]:
        return {"backend": "none", "reason": "the checker is the user's own function"}

    async def evaluate(self, trial: Trial) -> Outcome:
        text, examples = as_given(trial.code, self.initial), self.checker.examples
        if not examples:
            return await self._check(text)
        done = trial.earlier.cases if trial.earlier else [None] * len(examples)
        scored = {}
        for case in (each for each in trial.cases or range(len(examples)) if done[each] is None):
            scored[case] = outcome = await self._check(text, examples[case])
            if outcome.score is None:
                return replace(outcome, feedback=f"On example {case}: {outcome.feedback}")
        merged = merge_cases(self.task, scored, trial.earlier)
        wanted = self.checker.holdout and (trial.purpose == "final" or text == self.initial)
        return replace(merged, hidden=await self._hold_out(text)) if wanted else merged

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        """A search method's script is a model's work, so it is confined as in any run."""
        try:
            if self._scripts is None:
                sandbox = Sandbox(cast(Backend, self.host.sandbox), python=self.host.python)
                self._scripts = await self.stack.enter_async_context(sandbox)
            return await call_untrusted(self._scripts.run, code, function, args, seed)
        except SandboxError as error:
            raise SetupError(str(error)) from error

    async def _hold_out(self, text: str) -> dict[str, float]:
        if text not in self._held_out:
            scores = [(await self._check(text, example)).score for example in self.checker.holdout]
            self._held_out[text] = {} if None in scores else {"test": fmean(cast(list[float], scores))}
        return self._held_out[text]

    async def _check(self, text: str, *example: Any) -> Outcome:
        function = self.checker.function
        try:
            value = await self.checker.in_thread(lambda: function(text, *example))
            outcome = _outcome(await value if inspect.isawaitable(value) else value)
        except Exception as error:
            outcome = _failure(error)
            if text == self.initial:
                self.checker.error = error
                outcome = replace(outcome, fault=outcome.feedback)
        return replace(outcome, feedback=redact(outcome.feedback), fault=redact(outcome.fault))


def as_given(code: str, initial: str) -> str:
    """A model's text always ends in a line end. The function gets one only if the initial text had it."""
    return code if initial.endswith("\n") else code.removesuffix("\n")


def _outcome(value: Any) -> Outcome:
    verdict = dict(value) if isinstance(value, Mapping) else {"score": value}
    if unknown := verdict.keys() - {"score", "metrics", "feedback", "picture"}:
        fault = f"`evaluate` returned the key {min(map(repr, unknown))}. Put other figures under 'metrics'."
        return Outcome("invalid", feedback=fault, fault=fault)
    if not hasattr(verdict.get("score"), "__float__"):
        return bad_score("score", verdict.get("score"))
    metrics = {name: float(each) for name, each in (verdict.get("metrics") or {}).items() if hasattr(each, "__float__")}
    return from_verdict(verdict | {"score": float(verdict["score"]), "metrics": metrics})


def _failure(error: Exception) -> Outcome:
    """As in a task's checker, an assertion rejects the text, and anything else is a crash."""
    if isinstance(error, AssertionError):
        return Outcome("invalid", feedback=clip(str(error)) or "An assertion of the checker failed.")
    feedback = clip("".join(traceback.format_exception_only(error)))
    return Outcome("timeout" if isinstance(error, TimeoutError) else "crashed", feedback=feedback)

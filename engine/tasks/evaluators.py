"""Open the evaluator of a recorded task."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from ...eventlog.events.base import TextId
from ...eventlog.events.task import Task
from ..errors import InputError, SetupError
from ..models.secrets import redact
from ..programs.bundle import BundleError, split
from .contract import Evaluator, Host, Outcome, Trial
from .formats.foreign import ForeignSpec
from .formats.native_scorer import NativeScorer
from .formats.native_spec import NativeSpec
from .formats.openevolve_scorer import OpenEvolveScorer
from .formats.shinka import ShinkaScorer
from .function import FORMAT as FUNCTION
from .imports import strings_in
from .repository.metric import MetricScorer
from .repository.spec import RepositorySpec
from .repository.speedup import SpeedupScorer
from .runner import Runner, allowed_paths
from .spec import Spec, recorded_spec
from .timing.native import TimedScorer
from .workspace import Workspace, temporary_folder


class Scorer(Protocol):
    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome: ...

    async def verify(self) -> None:
        """Raise `SetupError` if the checker cannot work. It is called where no initial program would show that."""


_FORMATS: dict[str, tuple[type[Spec], Callable[[Runner, Any], Scorer]]] = {
    "native": (NativeSpec, lambda runner, spec: (TimedScorer if spec.timed else NativeScorer)(runner, spec)),
    "repository": (RepositorySpec, lambda runner, spec: (MetricScorer if spec.metric else SpeedupScorer)(runner, spec)),
    "frontier-cs": (NativeSpec, NativeScorer),
    "openevolve": (ForeignSpec, OpenEvolveScorer),
    "skydiscover": (ForeignSpec, OpenEvolveScorer),
    "shinka": (ForeignSpec, ShinkaScorer),
}


@dataclass(frozen=True)
class _Evaluator:
    runner: Runner
    scorer: Scorer

    @property
    def sandbox(self) -> dict[str, Any]:
        return self.runner.description

    async def evaluate(self, trial: Trial) -> Outcome:
        try:
            texts = split(self.runner.task, trial.code)
        except BundleError as error:
            return Outcome("invalid", feedback=str(error))
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        async with self.runner.gpu(trial.gpu) as gpu:
            with self.runner.measuring(trial.watch) as usage:
                outcome = await self.scorer.score(trial, files, gpu)
        warnings = await self.runner.workspace.watch.check()
        feedback, fault, limit = outcome.feedback, outcome.fault, self.runner.limits.seconds
        if outcome.status == "scored" and usage.slowest > limit / 2:
            feedback = f"{feedback}\nThe program ran for {usage.slowest:.3g} s of its limit of {limit:g} s.".strip()
        if fault and (hidden := self.runner.hidden(fault)):
            fault += f"\nThe sandbox hides {', '.join(hidden)}. To let the task use that, add --allow-read."
        return replace(
            outcome,
            feedback=self._clean(feedback),
            output=self._clean(outcome.output),
            fault=self._clean(fault),
            seconds=outcome.seconds or usage.seconds,
            warnings=outcome.warnings | warnings,
            unread=bool(usage.unread) and all(usage.unread),
            concealed=tuple(self.runner.hidden(" ".join(strings_in(*self.runner.workspace.code()))))
            if trial.watch
            else (),
        )

    def _clean(self, text: str) -> str:
        """Without the workspace's random path, and without a key that a job was given."""
        return text and redact(text.replace(f"{self.runner.workspace.root}/", ""))

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        return await self.runner.call(code, function, args, seed)


def spec_of(task: Task) -> Spec:
    if task.format == FUNCTION:
        raise InputError("This run's checker is a Python function. Give it again: evolog.resume(evaluate=...)")
    if task.format not in _FORMATS:
        raise InputError(f"Task '{task.name}' ({task.format}) has no checker that evolog can run.")
    return recorded_spec(_FORMATS[task.format][0], task.spec)


@asynccontextmanager
async def open_evaluator(
    task: Task, read: Callable[[TextId], bytes], host: Host, data: Path | None = None
) -> AsyncIterator[Evaluator]:
    """Lay out the task as it was recorded and start its sandbox. Nothing of the task runs outside that.

    `data` is where the files held by reference are, if not in the task's own folder.
    """
    spec, (_, make_scorer) = spec_of(task), _FORMATS[task.format]
    with temporary_folder() as root:
        try:
            runner = Runner(Workspace(task, read, root, allowed_paths(host), data, host.private), spec, host)
            scorer = make_scorer(runner, spec)
        except OSError as error:
            raise SetupError(f"Cannot lay out the task in {root.parent}: {error}") from error
        async with runner.started():
            if task.initial is None:
                await scorer.verify()
            yield _Evaluator(runner, scorer)

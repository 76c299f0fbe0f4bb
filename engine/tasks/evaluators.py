"""Open the evaluator of a recorded task."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ...eventlog.events.base import TextId
from ...eventlog.events.task import Task
from ..errors import InputError, SetupError
from ..models.secrets import redact
from ..programs.bundle import BundleError, program_files, split
from .bench import Bench
from .contract import Evaluator, Host, Outcome, Trial
from .folder import relative_name
from .formats.foreign import ForeignSpec
from .formats.native_scorer import NativeScorer
from .formats.native_spec import NativeSpec
from .formats.openevolve_scorer import OpenEvolveScorer
from .formats.shinka import ShinkaScorer
from .snapshot import Snapshot, temporary_folder
from .spec import Spec, recorded_spec


class Scorer(Protocol):
    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome: ...


_FORMATS: dict[str, tuple[type[Spec], Callable[[Bench, Any], Scorer]]] = {
    "native": (NativeSpec, NativeScorer),
    "frontier-cs": (NativeSpec, NativeScorer),
    "openevolve": (ForeignSpec, OpenEvolveScorer),
    "skydiscover": (ForeignSpec, OpenEvolveScorer),
    "shinka": (ForeignSpec, ShinkaScorer),
}


@dataclass(frozen=True)
class _Evaluator:
    bench: Bench
    scorer: Scorer

    @property
    def sandbox(self) -> dict[str, Any]:
        return self.bench.description

    async def evaluate(self, trial: Trial) -> Outcome:
        try:
            texts = split(self.bench.task, trial.code)
        except BundleError as error:
            return Outcome("invalid", feedback=str(error))
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        async with self.bench.gpu(trial.gpu) as gpu:
            outcome = await self.scorer.score(trial, files, gpu)
        # A job may be given a key, and a traceback may quote it.
        feedback, output, fault = (text and redact(text) for text in (outcome.feedback, outcome.output, outcome.fault))
        return replace(outcome, feedback=feedback, output=output, fault=fault)

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        return await self.bench.call(code, function, args, seed)


def spec_of(task: Task) -> Spec:
    if task.format not in _FORMATS:
        raise InputError(f"Task '{task.name}' ({task.format}) has no checker that evolog can run.")
    return recorded_spec(_FORMATS[task.format][0], task.spec)


@asynccontextmanager
async def open_evaluator(task: Task, read: Callable[[TextId], bytes], host: Host) -> AsyncIterator[Evaluator]:
    """Lay out the task as it was recorded and start its sandbox. Nothing of the task runs outside that."""
    spec, (_, make_scorer) = spec_of(task), _FORMATS[task.format]
    for name in program_files(task):
        relative_name(name)
    with temporary_folder() as root:
        try:
            bench = Bench(Snapshot(task, read, root), spec, host)
            scorer = make_scorer(bench, spec)
        except OSError as error:
            raise SetupError(f"Cannot lay out the task in {root.parent}: {error}") from error
        async with bench.started():
            if task.initial is None and isinstance(scorer, NativeScorer):
                await scorer.verify()  # No initial program will show a fault before money is spent.
            yield _Evaluator(bench, scorer)

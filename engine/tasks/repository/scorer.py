"""Score a candidate in a repository: the steps that timing and `--metric` share."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from ...programs.bundle import BundleError, split
from ..contract import Outcome, Trial
from ..runner import Runner
from ..timing.evaluation import Rejected
from .builds import Builder
from .commands import Files
from .spec import RepositorySpec
from .targets import edited_files, recorded_targets

MAX_VERSIONS = 8
NOT_CARRIED_OVER = "The gain did not hold on other inputs. Write a program that is better on any input."


class RepositoryScorer(ABC):
    """The original is surveyed once, and a candidate is built and tested once."""

    def __init__(self, runner: Runner, spec: RepositorySpec) -> None:
        self.runner, self.spec = runner, spec
        stored = {key: runner.workspace.content(name) for name, key in runner.task.files.items()}
        self.targets, self.originals = recorded_targets(runner.task, lambda key: cast(bytes, stored[key]))
        self.builder = Builder(runner, spec, self.originals)
        self._surveying = asyncio.Lock()
        self._original: Files | None = None
        self._versions: dict[str, Files] = {}
        self._carried_over: set[str] = set()

    @abstractmethod
    async def survey(self, gpu: int | None) -> Files:
        """Learn what the original does. Returns it, ready for the benchmark."""

    @abstractmethod
    async def prepare(self, contents: Mapping[str, bytes], gpu: int | None) -> Files:
        """A candidate that has passed its checks, ready for the benchmark."""

    @abstractmethod
    async def measure(self, trial: Trial, original: Files, candidate: Files, gpu: int | None) -> Outcome: ...

    @abstractmethod
    def may_win(self, trial: Trial, outcome: Outcome) -> bool: ...

    @abstractmethod
    async def carries_over(
        self, trial: Trial, outcome: Outcome, rival: Files, candidate: Files, gpu: int | None
    ) -> bool:
        """Whether the holdout shows the gain too."""

    async def verify(self) -> None:  # noqa: B027
        """There is always an initial program to show a fault."""

    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome:
        try:
            async with self._surveying:
                if self._original is None:
                    self._original = await self.survey(gpu)
                    self.builder.limit_times()
        except Rejected as rejected:
            return replace(rejected.outcome, fault=self._advice(rejected.outcome.feedback))
        try:
            candidate = await self._version(trial.code, self._original, gpu)
            outcome = await self.measure(trial, self._original, candidate, gpu)
            is_new = candidate is not self._original and trial.code not in self._carried_over
            if self.spec.holdout and is_new and (trial.purpose == "final" or self.may_win(trial, outcome)):
                await self._hold_out(trial, outcome, self._original, candidate, gpu)
        except Rejected as rejected:
            return rejected.outcome
        return outcome

    async def _version(self, code: str, original: Files, gpu: int | None) -> Files:
        if code == self.runner.workspace.initial:
            return original
        version = self._versions.pop(code, None)
        if version is None:
            try:
                contents = edited_files(self.targets, self.originals, split(self.runner.workspace.task, code))
            except BundleError as error:
                raise Rejected(str(error)) from None
            version = await self.prepare(contents, gpu)
        self._versions = dict([*self._versions.items(), (code, version)][-MAX_VERSIONS:])
        return version

    async def _hold_out(
        self, trial: Trial, outcome: Outcome, original: Files, candidate: Files, gpu: int | None
    ) -> None:
        """Whatever goes wrong, the feedback is the same, so that nothing of the holdout reaches a prompt."""
        try:
            rival = await self._version(trial.best_code, original, gpu) if trial.best_code else original
            holds = await self.carries_over(trial, outcome, rival, candidate, gpu)
        except Rejected:
            holds = False
        if not holds:
            raise Rejected(NOT_CARRIED_OVER)
        self._carried_over.add(trial.code)

    def _advice(self, failure: str) -> str:
        hidden = [
            name
            for name in self.runner.workspace.task.spec.get("hidden", ())
            if re.search(rf"\b{re.escape(name)}", failure)
        ]
        advice = f"\nOnly --holdout can see {hidden[0]}, since only it names that file." if hidden else ""
        return f"The repository fails before any edit. {failure}{advice}"

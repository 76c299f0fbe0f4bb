"""Score a repository's candidate by a figure that the benchmark prints. Only the tests hold its behaviour."""

import re
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean

from ....sandbox import Result
from ..contract import Outcome, Trial
from ..outcomes import numbers, printed
from ..runner import Runner
from ..timing.cores import hold_cores
from ..timing.evaluation import Rejected
from .commands import Files, Step
from .scorer import RepositoryScorer
from .spec import RepositorySpec

HOLDOUT_RUNS = 3
"""Of each program, unless its first two agree."""

_LINE = re.compile(r"^[ \t]*METRIC[ \t]+([^\s=]+)[ \t]*=[ \t]*(\S+)", re.M)


def printed_metrics(output: str) -> dict[str, float]:
    """The last line of each name decides, so one that ends in NaN has no value."""
    values = {}
    for name, text in dict(_LINE.findall(output.replace("\r", "\n"))).items():
        with suppress(ValueError):
            values[name] = float(text)
    return values


class MetricScorer(RepositoryScorer):
    def __init__(self, runner: Runner, spec: RepositorySpec) -> None:
        super().__init__(runner, spec)
        self._sign = 1 if spec.direction == "maximize" else -1
        self._first: Outcome | None = None
        self._held_out: dict[tuple[bytes, ...], float] = {}

    async def survey(self, gpu: int | None) -> Files:
        async with hold_cores(alone=False):
            built, tested = await self.builder.learn(gpu)
        try:
            await self._learn_benchmark(built, gpu)
        except Rejected:
            if not self.builder.rely_on_tests():
                raise
            await self._learn_benchmark(built := tested, gpu)
        if self.builder.holdout:
            await self._on_holdout(built, 0, gpu)
            self.builder.holdout.limit_time()
        return built

    async def _learn_benchmark(self, files: Files, gpu: int | None) -> None:
        self._first = await self._run(self.builder.bench, files, 0, gpu)
        async with hold_cores(alone=False):
            if await self.builder.is_ignored(gpu):
                raise self.builder.ignoring()

    async def prepare(self, contents: Mapping[str, bytes], gpu: int | None) -> Files:
        async with hold_cores(alone=False):
            return await self.builder.build(contents, gpu)

    async def measure(self, trial: Trial, original: Files, candidate: Files, gpu: int | None) -> Outcome:
        """A run may take minutes, so the survey's serves as the original's first."""
        first, self._first = self._first if candidate is original else None, None
        return first or await self._run(self.builder.bench, candidate, trial.seed, gpu)

    def may_win(self, trial: Trial, outcome: Outcome) -> bool:
        return trial.best_score is not None and self._sign * ((outcome.score or 0) - trial.best_score) > 0

    async def carries_over(
        self, trial: Trial, outcome: Outcome, rival: Files, candidate: Files, gpu: int | None
    ) -> bool:
        theirs, ours = (
            await self._on_holdout(rival, trial.seed, gpu),
            await self._on_holdout(candidate, trial.seed, gpu),
        )
        return self._sign * (ours - theirs) > 0

    async def _on_holdout(self, files: Files, seed: int, gpu: int | None) -> float:
        assert self.builder.holdout
        key = tuple(files[name].data for name in self.originals)
        if key not in self._held_out:
            scores: list[float] = []
            while len(scores) < HOLDOUT_RUNS and not (len(scores) == 2 and scores[0] == scores[1]):
                scores.append((await self._run(self.builder.holdout, files, seed + len(scores), gpu)).score or 0)
            self._held_out[key] = fmean(scores)
        return self._held_out[key]

    async def _run(self, step: Step, files: Files, seed: int, gpu: int | None) -> Outcome:
        """A figure may depend on how much gets done in a fixed time, so a run has the cores or a GPU to itself."""
        async with hold_cores(alone=gpu is None):
            result = await step.passing(files, gpu, seed=seed)
        return self._outcome(step, result)

    def _outcome(self, step: Step, result: Result) -> Outcome:
        name, found = self.spec.metric, printed_metrics(result.stderr) | printed_metrics(result.stdout)
        metrics = numbers(
            {name: found.get(name)} | {"seconds": result.seconds, "peak_memory_mb": result.peak_memory_mb} | found
        )
        if name not in found or name not in metrics:
            seen = f" It printed: {', '.join(f'{key}={value}' for key, value in found.items())[:300]}." if found else ""
            raise Rejected(
                f"The {step.role}, `{step.command}`, must print a line `METRIC {name}=VALUE` with a finite number."
                f"{seen}\n{printed(result)}"
            )
        return Outcome("scored", metrics[name], metrics, output=printed(result))

"""A native task with `timed = true`: evolog times the program, and the checker only validates its answers."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from ....analysis.speedups import speedup
from ....eventlog.events.task import Task
from ....sandbox import Command, Result
from ...errors import InputError
from ...programs.bundle import split
from ..contract import Outcome, Trial
from ..formats.candidates import Files, Instance
from ..formats.checkers import CheckerError
from ..formats.native_scorer import NativeScorer
from ..formats.native_spec import NativeSpec
from ..outcomes import clip
from ..runner import Runner
from .cores import hold_cores
from .evaluation import Rejected, Stopwatch
from .pairs import Run


def as_timed(task: Task, spec: NativeSpec) -> Task:
    for key in ("fidelities", "interactive", "self_reported", "failed_score"):
        if getattr(spec, key) != getattr(NativeSpec(), key):
            raise InputError(f"A task with `timed = true` cannot have `{key}`. Remove one of them.")
    if task.initial is None:
        raise InputError("A task with `timed = true` needs an initial program, against which the others are timed.")
    description = f"{task.description}\n\nThe score is the speed-up over the initial program. Answers must be no worse."
    timed = {"direction": "maximize", "max_score": None, "baseline": 1.0, "noisy": True}
    return msgspec.structs.replace(task, description=description, **timed)


class TimedScorer:
    """One timing is the sum over all cases, each in a job of its own. Every timed answer is checked."""

    def __init__(self, runner: Runner, spec: NativeSpec) -> None:
        self._runner, self._native, self._stopwatch = runner, NativeScorer(runner, spec), Stopwatch()
        self._sign = 1 if spec.direction == "maximize" else -1
        self._cases = range(runner.task.cases or 1)
        self._verdicts: dict[tuple[int, bytes], Outcome] = {}
        self._required: dict[int, float] = {}
        """What the checker gives the initial program on each case. A faster answer must be no worse."""

    async def verify(self) -> None:
        await self._native.verify()

    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome:
        if trial.earlier:  # A few cases are never timed by themselves, so it is complete.
            return trial.earlier
        workspace = self._runner.workspace
        initial = {name: text.encode() for name, text in split(workspace.task, workspace.initial).items()}
        theirs, ours = list[list[float]](), list[list[float]]()
        try:
            async with hold_cores(alone=False):
                original = await self._prepared(initial, trial.seed, gpu, theirs, is_original=True)
                candidate = await self._prepared(files, trial.seed, gpu, ours, is_original=files == initial)
            outcome = await self._stopwatch.evaluate(trial, original, candidate, is_original=files == initial)
        except Rejected as rejected:
            failed = rejected.outcome
            return (
                failed
                if self._required.keys() >= {*self._cases}
                else replace(failed, fault=f"A timed task needs an initial program that works. {failed.feedback}")
            )
        except CheckerError as error:
            return Outcome("invalid", feedback="The checker failed.", fault=clip(str(error)))
        if not outcome.pairs:
            return replace(outcome, cases=(outcome.score,) * workspace.task.cases)
        pairs = [
            [(a[case], b[case]) for a, b in zip(theirs[1:], ours[1:], strict=True)]
            for case in range(workspace.task.cases)
        ]
        return replace(outcome, cases=tuple(map(speedup, pairs)))

    async def _prepared(
        self, files: Mapping[str, bytes], seed: int, gpu: int | None, times: list[list[float]], is_original: bool
    ) -> Run:
        """Build a program and run it once. Each run adds the seconds of its cases to `times`."""
        built = await self._native.candidates.build(files)
        if isinstance(built, Outcome):
            raise Rejected(built)

        async def run() -> Result:
            results = [await self._run_case(built, case, seed + case, gpu, is_original) for case in self._cases]
            times.append([max(result.seconds, 1e-6) for result in results])
            return Result(
                "ok", seconds=math.fsum(times[-1]), peak_memory_mb=max(result.peak_memory_mb for result in results)
            )

        await run()
        return run

    async def _run_case(self, files: Files, case: int, seed: int, gpu: int | None, is_original: bool) -> Result:
        instance = await self._native.checker.instance(0, case)
        job = self._native.candidates.job(files, instance, seed, gpu)
        action = replace(job.action, timed=True) if isinstance(job.action, Command) else job.action
        result = await self._runner.run(replace(job, action=action))
        verdict, label = await self._verdict(case, instance, result), f"Case {case}: " * (len(self._cases) > 1)
        if verdict.score is None:
            raise Rejected(replace(verdict, feedback=label + verdict.feedback))
        merit = self._sign * verdict.score
        required = self._required[case] = min(self._required.get(case, merit), merit if is_original else math.inf)
        if merit < required and not math.isclose(merit, required):
            raise Rejected(
                f"{label}The checker gives {verdict.score:g}, and the initial program gets {self._sign * required:g}. "
                f"{verdict.feedback}"
            )
        return result

    async def _verdict(self, case: int, instance: Instance, result: Result) -> Outcome:
        answer = self._native.candidates.answer(result)
        if isinstance(answer, Outcome):
            return answer
        key = case, hashlib.sha256(answer.content).digest()
        if key not in self._verdicts:
            self._verdicts[key] = (await self._native.checker.check(0, {case: (answer, instance)}))[case]
        return self._verdicts[key]

"""Score a native task's candidate: one job for each answer, then one for the checker."""

from collections.abc import Mapping
from dataclasses import replace

from ...errors import SetupError
from ..contract import Outcome, Trial
from ..outcomes import clip, merge_cases
from ..runner import Runner
from .candidates import Answer, Candidates, Files, Instance
from .checkers import CheckerError, PythonChecker
from .native_spec import NativeSpec
from .self_reported import with_own_score
from .testlib import TestlibChecker

_BYTES_A_CHECK = 64 << 20
_EVERY_CASE = -1


class NativeScorer:
    def __init__(self, runner: Runner, spec: NativeSpec) -> None:
        self._task = runner.task
        self._spec = spec
        self.candidates = Candidates(runner, spec)
        self.checker = TestlibChecker(runner, spec) if spec.has_cpp_checker else PythonChecker(runner, spec)

    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome:
        task, earlier = self._task, trial.earlier
        if earlier and earlier.status != "scored":
            return earlier
        stage = min(trial.stage or task.stages, task.stages)
        if earlier and earlier.stage != stage:
            earlier = None  # Another fidelity's scores are of another problem.
        cases = self._cases_to_run(trial, earlier)
        if earlier and not cases:
            return earlier
        if earlier and self.checker.holds_out and not earlier.hidden and len(cases) == earlier.cases.count(None):
            # The held-out scores are over all the cases, and those of the earlier part are not at hand.
            earlier, cases = None, list(range(task.cases))
        try:
            built = await self.candidates.build(files)
            if isinstance(built, Outcome):
                outcome = built
            else:
                outcome = self._sum_up(await self._run_cases(built, stage, cases, trial.seed, gpu), earlier)
            if outcome.status != "scored":
                await self.checker.verify()  # It may never have run, and a broken one must stop the run.
        except CheckerError as error:
            return Outcome("invalid", feedback="The checker failed.", fault=clip(str(error)))
        return replace(outcome, stage=stage)

    async def verify(self) -> None:
        try:
            await self.checker.verify()
        except CheckerError as error:
            raise SetupError(clip(str(error))) from None

    def _cases_to_run(self, trial: Trial, earlier: Outcome | None) -> list[int]:
        if not self._task.cases:
            return [] if earlier else [0]
        asked = range(self._task.cases) if trial.cases is None else sorted(set(trial.cases))
        if not (asked or earlier) or any(not 0 <= case < self._task.cases for case in asked):
            raise ValueError(f"{trial.cases} is no choice of the task's {self._task.cases} cases")
        return [case for case in asked if not earlier or earlier.cases[case] is None]

    async def _run_cases(
        self, files: Files, stage: int, cases: list[int], seed: int, gpu: int | None
    ) -> dict[int, Outcome]:
        """Each case has a job of its own, so that its result owes nothing to the cases run with it."""
        checker, outcomes = self.checker, {}
        answers: dict[int, tuple[Answer, Instance]] = {}
        shared: Answer | Outcome | None = None
        for case in cases:
            instance = await checker.instance(stage, case)
            if self._spec.interactive and isinstance(checker, TestlibChecker):
                result: Answer | Outcome = await checker.interact(self.candidates, files, instance, seed + case)
            elif instance.file:
                result = await self.candidates.run(files, instance, seed + case, gpu)
            else:  # The candidate is given nothing, so one answer serves all the cases.
                result = shared = shared or await self.candidates.run(files, instance, seed, gpu)
                if isinstance(result, Outcome):
                    return {_EVERY_CASE: result}
            if isinstance(result, Answer):
                answers[case] = result, instance
            else:
                outcomes[case] = result
                if result.status != "scored" and self._spec.failed_score is None:
                    return outcomes
            if sum(len(answer.content) for answer, given in answers.values() if given.file) > _BYTES_A_CHECK:
                outcomes |= await self._check(stage, answers)
                answers = {}
        return outcomes | await self._check(stage, answers)

    async def _check(self, stage: int, answers: dict[int, tuple[Answer, Instance]]) -> dict[int, Outcome]:
        checked = await self.checker.check(stage, answers) if answers else {}
        checked = {case: replace(outcome, output=answers[case][0].output) for case, outcome in checked.items()}
        if self._spec.self_reported:
            return {case: with_own_score(outcome, answers[case][0]) for case, outcome in checked.items()}
        return checked

    def _sum_up(self, outcomes: dict[int, Outcome], earlier: Outcome | None) -> Outcome:
        if not self._task.cases or _EVERY_CASE in outcomes:
            return next(iter(outcomes.values()))
        failed = sorted(case for case, outcome in outcomes.items() if outcome.status != "scored")
        first = failed and replace(outcomes[failed[0]], feedback=f"Case {failed[0]}: {outcomes[failed[0]].feedback}")
        if self._spec.failed_score is None:
            return first or merge_cases(self._task, outcomes, earlier)
        for case, outcome in outcomes.items():
            metrics = outcome.metrics | {"failed_share": float(outcome.score is None)}
            score = self._spec.failed_score if outcome.score is None else outcome.score
            outcomes[case] = replace(outcome, status="scored", score=score, metrics=metrics)
        merged = merge_cases(self._task, outcomes, earlier)
        never_worked = None not in merged.cases and merged.metrics["failed_share"] == 1
        return first if first and never_worked else merged

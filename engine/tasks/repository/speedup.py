"""Score a repository's candidate by its speed-up over the original."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from ....sandbox import Result
from ....words import counted
from ..contract import Outcome, Trial
from ..outcomes import clip
from ..runner import Runner
from ..timing.cores import hold_cores
from ..timing.evaluation import Rejected, Stopwatch, duration
from ..timing.pairs import Run
from .behaviour import Calls, Output
from .calls import repeats
from .commands import Files, Step
from .probes import Probes
from .scorer import RepositoryScorer
from .spec import RepositorySpec

MIN_TARGET_SHARE = 0.5
WORTH_PROFILING = 0.85
"""Of the best speed-up. A slower candidate is unlikely to be a parent."""


class SpeedupScorer(RepositoryScorer):
    def __init__(self, runner: Runner, spec: RepositorySpec) -> None:
        super().__init__(runner, spec)
        self._calls = Calls(Probes(self.targets, self.originals), self.originals, spec)
        self._stopwatch = Stopwatch()
        self._outputs: dict[Step, Output] = {}
        self._profiles: dict[str, str] = {}
        self._rebuilds = False

    async def survey(self, gpu: int | None) -> Files:
        builder = self.builder
        async with hold_cores(alone=False):
            built, tested = await builder.learn(gpu)
            try:
                original = await self._learn_benchmark(built, gpu)
            except Rejected:
                if not builder.rely_on_tests():
                    raise
                original = await self._learn_benchmark(tested, gpu)
            if builder.test:
                await self._calls.learn(builder.test, built, gpu)
            if builder.holdout:
                await self._learn(builder.holdout, original, gpu)
                await self._calls.learn(builder.holdout, original, gpu)
                builder.holdout.limit_time()
        return original

    async def _learn_benchmark(self, files: Files, gpu: int | None) -> Files:
        original = await self._learn(self.builder.bench, files, gpu)
        await self._calls.learn(self.builder.bench, original, gpu)
        if self.builder.bench not in self._calls.references and await self.builder.is_ignored(gpu):
            raise self.builder.ignoring()
        return original

    async def _learn(self, step: Step, files: Files, gpu: int | None) -> Files:
        """The first run may build, and say so, so the output is taken from later ones."""
        ready = step.learn(files, await step.passing(files, gpu, collect=True))
        again = await step.passing(ready, gpu, collect=True)
        built = [name for name, file in ready.items() if name not in files and file.data.startswith(b"\x7fELF")]
        self._rebuilds |= any(
            again.files[name].mtime_ns != ready[name].mtime_ns for name in built if name in again.files
        )
        self._outputs[step] = Output(again, self.spec.compare)
        self._outputs[step].observe(await step.passing(ready, gpu))
        return ready

    async def prepare(self, contents: Mapping[str, bytes], gpu: int | None) -> Files:
        bench, test = self.builder.bench, self.builder.test
        async with hold_cores(alone=False):
            built = await self.builder.build(contents, gpu)
            if test:
                await self._calls.check(test, built, gpu)
            warm_up = await bench.passing(bench.starting_from(built), gpu, collect=True)
            await self._calls.check(bench, built, gpu, warm_up.seconds)
            return bench.keep(built, warm_up)

    async def measure(self, trial: Trial, original: Files, candidate: Files, gpu: int | None) -> Outcome:
        bench, is_original = self.builder.bench, candidate is original
        runs = self._run(bench, original, gpu, True), self._run(bench, candidate, gpu, is_original)
        outcome = await self._stopwatch.evaluate(trial, *runs, is_original=is_original)
        if is_original and trial.purpose == "first" and outcome.pairs:
            outcome = replace(outcome, warnings=outcome.warnings | self._warnings(outcome))
        if trial.code not in self._profiles and (outcome.score or 0) > WORTH_PROFILING * (trial.best_score or 0):
            async with hold_cores(alone=False):
                self._profiles[trial.code] = await self._calls.profile(bench, candidate, gpu)
        tests = self._calls.tests_that_reach(self.builder.test)
        reach = (
            f"It is reached by {counted(len(tests), 'test')}: {', '.join(name[:100] for name in tests[:5])}"
            if tests
            else ""
        )
        parts = (outcome.feedback, self._profiles.get(trial.code), reach)
        return replace(outcome, feedback=clip("\n\n".join(filter(None, parts))))

    def may_win(self, trial: Trial, outcome: Outcome) -> bool:
        return self._stopwatch.timer.is_ahead(outcome.pairs, trial.best_score or 1)

    async def carries_over(
        self, trial: Trial, outcome: Outcome, rival: Files, candidate: Files, gpu: int | None
    ) -> bool:
        holdout = self.builder.holdout
        assert holdout
        async with hold_cores(alone=False):
            await self._calls.check(holdout, candidate, gpu)
            rival, candidate = await holdout.products_of(rival, gpu), await holdout.products_of(candidate, gpu)
        runs = self._run(holdout, rival, gpu, True), self._run(holdout, candidate, gpu, False)
        return await self._stopwatch.carries_over(trial, outcome, *runs)

    def _run(self, step: Step, files: Files, gpu: int | None, is_trusted: bool) -> Run:
        async def run() -> Result:
            result, output = await step.passing(files, gpu), self._outputs[step]
            (output.observe if is_trusted else output.check)(result)
            return result

        return run

    def _warnings(self, outcome: Outcome) -> dict[str, str]:
        """What limits this run, before anything is spent on it."""
        bench, warnings = self.builder.bench, {}
        seconds = median(original for original, _ in outcome.pairs)
        reference = self._calls.references.get(bench)
        share = reference.seconds / seconds if reference else 0.0
        if self._calls.watches and share < MIN_TARGET_SHARE:
            warnings["start-up"] = (
                f"Start-up and other code take {1 - share:.0%} of the benchmark's {duration(seconds)}. Were the "
                f"targets to take no time, it would be {1 / (1 - share):.2f}x as fast. "
                "Give the code under edit more work to do."
            )
        if self._rebuilds:
            warnings["rebuilds"] = (
                "The benchmark builds anew on every run, and that is timed too. Move the build to --build CMD."
            )
        if self.spec.compare and self._outputs[bench].expected is None:
            warnings["output"] = (
                "The benchmark's output varies, so a candidate's is not compared with it. "
                "For that check, print results on stdout and timings on stderr."
            )
        if (
            reference
            and not self.spec.allow_caching
            and 2 * sum(map(len, repeats(reference.calls))) > len(reference.calls)
        ):
            warnings["repeats"] = (
                "The benchmark repeats its inputs, so a candidate that gains by caching results is invalid. "
                "If real use repeats them too, add --set task.allow_caching=true."
            )
        return warnings

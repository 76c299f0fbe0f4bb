"""Take a version of the edited files through the build and the tests, to where a benchmark can run."""

from collections.abc import Mapping

from ...programs.languages import language_of
from ..runner import Runner
from ..timing.evaluation import Rejected
from .commands import Files, Step, stamped
from .spec import RepositorySpec

_BROKEN = b"\n)( this file is broken on purpose, to see whether the benchmark notices\n"


class Builder:
    def __init__(self, runner: Runner, spec: RepositorySpec, originals: Mapping[str, bytes]) -> None:
        workspace = runner.workspace
        project = workspace.project(without=workspace.task.spec.get("hidden", ()))
        self.bench = Step(runner, "benchmark", spec.bench, project)
        self.test = Step(runner, "tests", spec.test, project) if spec.test else None
        self.holdout = Step(runner, "holdout", spec.holdout, workspace.project()) if spec.holdout else None
        self._build = Step(runner, "build", spec.build, project) if spec.build else None
        self._originals, self._executables = originals, workspace.task.executables
        self._tests_build = False
        """Whether the benchmark runs what the tests have built, as after `make test`."""

    async def learn(self, gpu: int | None) -> tuple[Files, Files]:
        """The original, as the build leaves it, and as the tests then do."""
        files = stamped(self._originals, self._executables)
        if self._build:
            files = self._build.learn(files, await self._build.passing(files, gpu, collect=True))
        return files, self.test.learn(files, await self.test.passing(files, gpu, collect=True)) if self.test else files

    def rely_on_tests(self) -> bool:
        """Let the tests stand in for a build, if that has not been tried."""
        is_new = bool(self.test) and not (self._build or self._tests_build)
        self._tests_build |= is_new
        return is_new

    def limit_times(self) -> None:
        for step in filter(None, (self._build, self.test, self.bench)):
            step.limit_time()

    async def build(self, contents: Mapping[str, bytes], gpu: int | None, test: bool = True) -> Files:
        files = stamped(contents, self._executables)
        if self._build:
            files = await self._build.products_of(files, gpu)
        if self.test and (test or self._tests_build):
            tested = await self.test.products_of(files, gpu)
            return tested if self._tests_build else files
        return files

    async def is_ignored(self, gpu: int | None) -> bool:
        """Whether the benchmark succeeds though the edited code is broken. Data may be read however it looks."""
        if any(language_of(name) == "text" for name in self._originals):
            return False
        try:
            files = await self.build(dict.fromkeys(self._originals, _BROKEN), gpu, test=False)
            await self.bench.passing(self.bench.starting_from(files), gpu)
        except Rejected:
            return False
        return True

    def ignoring(self) -> Rejected:
        return Rejected(
            f"The benchmark, `{self.bench.command}`, succeeds even with {', '.join(self._originals)} broken, "
            "so no edit could change its result. If it runs something that must be built, add --build CMD."
        )

"""Build a native task's candidate, and run it on one case."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....sandbox import Call, Command, File, Job, Result
from ..contract import Outcome
from ..folder import matching
from ..outcomes import MAX_FEEDBACK, clip, failure, printed
from ..runner import Runner
from .native_spec import NativeSpec

Files = Mapping[str, bytes | File]

_BUILDS_KEPT = 16


@dataclass(frozen=True)
class Instance:
    """What a candidate is given on one case."""

    args: tuple[Any, ...] = ()
    stdin: bytes | Path = b""
    file: str = ""
    """Where the checker finds it."""


@dataclass(frozen=True)
class Answer:
    content: bytes
    is_json: bool
    stdout: str
    output: str


class Candidates:
    def __init__(self, runner: Runner, spec: NativeSpec) -> None:
        self._runner = runner
        for name in spec.unreadable:
            runner.hide_in_packages(name)
        self._spec = spec
        names = matching((*spec.readable, spec.entry_file), runner.workspace.names)
        self._script = runner.helper("script") if not (spec.entry or spec.run) else ""
        self._built: dict[tuple[bytes, ...], Files] = {}
        without = {*spec.programs, spec.answer, *matching(spec.holdout, names)}
        self._project = runner.workspace.project(names, without)

    async def build(self, files: Mapping[str, bytes]) -> Files | Outcome:
        """The files that a run starts with, or the outcome of a failed build."""
        if not self._spec.build:
            return files
        key = tuple(files.values())
        if key not in self._built:
            built = await self._build(files)
            if isinstance(built, Outcome):
                return built
            # A race asks for a few cases at a time, and should not pay for a build each time.
            self._built = dict([*self._built.items(), (key, built)][-_BUILDS_KEPT:])
        return self._built[key]

    async def _build(self, files: Mapping[str, bytes]) -> Files | Outcome:
        limits = self._runner.trusted_limits(self._spec.limits.build_seconds)
        action = Command(["/bin/sh", "-c", f"exec >&2; {self._spec.build}"])
        result = await self._runner.run(self._project.job(action, files, limits=limits, collect_changes=True))
        if result.status == "ok":
            return {**files, **result.files}
        errors = result.stderr[:MAX_FEEDBACK] if result.exit_code else result.error  # The first cause the rest.
        return failure(Result(result.status, error=f"The build failed:\n{errors}"))

    def within_cpu_limit(self, result: Result) -> Result:
        limit = self._spec.limits.cpu_seconds
        if limit and result.status == "ok" and result.cpu_seconds > limit:
            return replace(result, status="timeout", error=f"passed the limit of {limit:g} s of processor time")
        return result

    def job(self, files: Files, instance: Instance, seed: int, gpu: int | None) -> Job:
        spec = self._spec
        action: Call | Command
        if spec.run:
            action = Command(
                shell(spec.run, spec.limits.memory_mb),
                instance.stdin,
                None if spec.answer else spec.limits.answer_mb << 10,
            )
        elif self._script:
            action = Call(self._script, "run", [spec.programs[0]])
        else:
            action = Call(spec.entry_file, spec.entry_function, instance.args)
        collect = [spec.answer] if spec.answer else []
        path = list(dict.fromkeys([".", *self._project.python_path]))
        env = {"EVOLOG_SEED": str(seed)}
        return self._project.job(
            action, files, collect, limits=self._runner.limits, seed=seed, env=env, gpu=gpu, python_path=path
        )

    async def run(self, files: Files, instance: Instance, seed: int, gpu: int | None) -> Answer | Outcome:
        return self.answer(await self._runner.run(self.job(files, instance, seed, gpu)))

    def answer(self, result: Result) -> Answer | Outcome:
        result = self.within_cpu_limit(result)
        if result.status != "ok":
            return failure(result)
        prints_answer = self._spec.run and not self._spec.answer
        output = printed(replace(result, stdout="") if prints_answer else result)
        try:
            content = self._content(result)
        except ValueError as error:
            return Outcome("invalid", feedback=clip(str(error)), output=output)
        return Answer(content, not (self._spec.run or self._spec.answer), result.stdout, output)

    def _content(self, result: Result) -> bytes:
        spec = self._spec
        if spec.answer:
            if spec.answer not in result.files:
                raise ValueError(f"The program did not write {spec.answer} in its working folder.")
            content = result.files[spec.answer].data
        elif spec.run:
            content = result.stdout.encode(errors="replace")
        else:
            try:
                content = json.dumps(result.value, allow_nan=False).encode()
            except (ValueError, RecursionError):
                raise ValueError("The answer contains NaN or infinity, or is nested too deeply.") from None
        cut_short = result.stdout_truncated and spec.run and not spec.answer
        if cut_short or len(content) > spec.limits.answer_mb << 20:
            raise ValueError(f"The answer is larger than the limit of {spec.limits.answer_mb} MB.")
        return content


def shell(command: str, memory_mb: int) -> list[str]:
    """Contest solutions recurse deeply, and judges give them a large stack."""
    return ["/bin/sh", "-c", f"ulimit -s {min(memory_mb, 1024) << 10} 2>/dev/null; {command}"]

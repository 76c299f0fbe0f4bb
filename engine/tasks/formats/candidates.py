"""Build a native task's candidate, and run it on one case."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from ....sandbox import Call, Command, File, Job, Result
from ...errors import InputError
from ..bench import Bench
from ..contract import Outcome
from ..folder import matching, relative_name
from ..outcomes import MAX_FEEDBACK, clip, failure, printed
from .native_spec import NativeSpec

Files = Mapping[str, bytes | File]

_BUILT = "evolog_built"
_BUILDS_KEPT = 16


class _Listing(msgspec.Struct):
    code: int
    files: list[tuple[str, int, int]]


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
    def __init__(self, bench: Bench, spec: NativeSpec) -> None:
        self._bench = bench
        for name in spec.unreadable:
            bench.hide_in_packages(name)
        self._spec = spec
        names = matching((*spec.readable, spec.entry_file), bench.snapshot.names)
        self._script = bench.helper("script") if not (spec.entry or spec.run) else ""
        self._builder = bench.helper("building") if spec.build else ""
        self._built: dict[tuple[bytes, ...], Files] = {}
        self._view = bench.snapshot.view(names - {*spec.programs, *matching(spec.holdout, names)})
        self._links = self._view.links(beside=(*spec.programs, spec.answer))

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
        limits = self._bench.trusted_limits(self._spec.limits.build_seconds)
        action = Call(self._builder, "build", [self._spec.build, _BUILT])
        result = await self._bench.run(Job(action, {**self._links, **files}, self._view.read, [_BUILT], limits))
        if result.status != "ok":
            return failure(replace(result, error=f"The build failed: {result.error}"))
        try:
            listing = msgspec.convert(result.value, _Listing)
            if listing.code:
                errors = self._bench.tidy(result.stdout)[:MAX_FEEDBACK]  # The first errors cause the rest.
                return failure(Result("crashed", error=f"The build failed:\n{errors}"))
            pack = io.BytesIO(result.files[_BUILT].data)
            built = {relative_name(name): File(pack.read(size), mode) for name, size, mode in listing.files}
        except (msgspec.ValidationError, InputError, KeyError, OverflowError):
            return Outcome("crashed", feedback="The build left files that cannot be used.")
        return {name: file for name, file in built.items() if self._is_free(name, built)}

    def _is_free(self, name: str, built: Files) -> bool:
        """False for a name that would lead through a link or another file."""
        return not any(str(folder) in self._links or str(folder) in built for folder in PurePosixPath(name).parents)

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
            action = Call(self._script, "run", [spec.programs[0]], sys_path=["."])
        else:
            action = Call(spec.entry_file, spec.entry_function, instance.args, sys_path=["."])
        collect = [spec.answer] if spec.answer else []
        env = {"EVOLOG_SEED": str(seed)}
        return Job(action, {**self._links, **files}, self._view.read, collect, self._bench.limits, seed, env, gpu)

    async def run(self, files: Files, instance: Instance, seed: int, gpu: int | None) -> Answer | Outcome:
        result = self.within_cpu_limit(await self._bench.run(self.job(files, instance, seed, gpu)))
        if result.status != "ok":
            return failure(result)
        prints_answer = self._spec.run and not self._spec.answer
        output = printed(replace(result, stdout="") if prints_answer else result)
        try:
            content = self._answer(result)
        except ValueError as error:
            return Outcome("invalid", feedback=clip(str(error)), output=output)
        return Answer(content, not (self._spec.run or self._spec.answer), result.stdout, output)

    def _answer(self, result: Result) -> bytes:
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

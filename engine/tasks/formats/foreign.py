"""What OpenEvolve, SkyDiscover and ShinkaEvolve tasks share: one evaluator that loads the candidate itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from ....eventlog.events.task import Task
from ....sandbox import Call, Job, Result
from ...errors import InputError
from ...programs.languages import language_of
from ..bench import Bench
from ..contract import LoadedTask
from ..folder import Folder, read_text
from ..recording import Recording
from ..snapshot import inside
from ..spec import Spec
from ..usage import imported_modules


class ForeignSpec(Spec, frozen=True):
    evaluator: str = "evaluator.py"
    cascade_thresholds: tuple[float, ...] = ()
    """The score that each stage but the last must reach."""
    features: tuple[str, ...] = ()
    """Metrics that describe a program, and take no part in its score."""
    arguments: tuple[str, ...] = ()
    """More arguments for an evaluator that is a script."""


@dataclass(frozen=True)
class Parts:
    folder: Folder
    program: Path
    evaluator: str
    config: Path | None


def record_foreign(parts: Parts, spec: ForeignSpec, format: str, description: str, stages: int = 0) -> LoadedTask:
    folder, recording = parts.folder, Recording(parts.folder)
    evaluator, program = folder.add(spec.evaluator, "evaluator"), parts.program.resolve()
    data = folder.select(spec.data, "data")
    programs = [program.relative_to(folder.root).as_posix()] if program.is_relative_to(folder.root) else []
    programs = [name for name in programs if name in folder.sizes]
    is_baseline = program.stem in imported_modules(folder.text(evaluator))
    recording.record([evaluator, *data, *programs * is_baseline], programs=programs, by_reference={*data} - {evaluator})
    decisive = [spec.direction, spec.cascade_thresholds, stages, spec.features, spec.arguments]
    task = Task(
        name=task_name(folder.root),
        format=format,
        fingerprint=recording.fingerprint({"settings": decisive}),
        description=recording.clean(description),
        direction=spec.direction,
        max_score=spec.max_score,
        language=language_of(program.name),
        program=f"candidate_program{program.suffix}",
        initial=recording.put_program(read_text(program), program.name),
        source=str(folder.root),
        files=recording.files,
        data=recording.data,
        stages=stages,
        noisy=spec.noisy,
        spec={"settings": msgspec.to_builtins(spec), "code": recording.code()},
    )
    return recording.loaded(task)


def task_name(folder: Path) -> str:
    """The folder's name, with its parent's where it is only a number."""
    return f"{folder.parent.name}-{folder.name}" if folder.name.isdigit() else folder.name


def model_names(names: list[str], where: Path | None) -> list[str]:
    for name in names:
        if name.strip().lower().startswith("command:"):
            raise InputError(f"{where} names a command as its model. Only your own --model may do that.")
    return list(dict.fromkeys(names))


class Harness:
    """Runs the evaluator among the task's files, with stand-ins for the other tool's modules."""

    def __init__(self, bench: Bench, spec: ForeignSpec, stand_ins: Mapping[str, str]) -> None:
        if spec.evaluator not in bench.snapshot.stored:
            raise InputError(f"The task's evaluator, {spec.evaluator}, is not among its recorded files.")
        self._harness = bench.helper("evaluating")
        extra: dict[str, bytes] = {}
        for path, source in stand_ins.items():
            extra |= {f"{package}/__init__.py": b"" for package in PurePosixPath(path).parents[:-1]} | extra
            extra[path] = inside(source)
        self._bench = bench
        self._view = bench.snapshot.view(bench.snapshot.names, extra)
        # Beside the evaluator, the folder is a real one: some evaluators keep a cache there.
        self._links = self._view.links(
            beside=[bench.task.program, str(PurePosixPath(spec.evaluator).with_name(".evolog"))]
        )

    async def run(
        self, function: str, args: list[Any], files: Mapping[str, bytes], seed: int, gpu: int | None
    ) -> Result:
        action, limits = Call(self._harness, function, args), self._bench.limits
        return await self._bench.run(Job(action, {**self._links, **files}, self._view.read, (), limits, seed, gpu=gpu))

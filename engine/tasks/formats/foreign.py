"""What OpenEvolve, SkyDiscover and ShinkaEvolve tasks share: one evaluator that loads the candidate itself."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

from ....eventlog.events.task import Task
from ....sandbox import Call, Result
from ...errors import InputError
from ...programs.languages import LANGUAGES, language_of
from ..contract import LoadedTask, Outcome
from ..folder import Folder, read_text
from ..imports import imported_modules
from ..recording import Recording, hash_of
from ..runner import Runner
from ..spec import Spec
from ..workspace import inside
from .configs import Config

# Keys of a config that steer the search. An evaluator that reads the file may go by the others.
_FOR_THE_SEARCH = re.compile(
    r"(llm|prompt|database|search|evaluator|evolution_trace|monitor|agentic|evo_config|db_config|job_config)\..*"
    r"|(max_(iterations|code|solution|parallel|tasks|evaluation|proposal|db)|diff|log|checkpoint|early_stopping)\w*"
    r"|(convergence|target|human_feedback|system_prompt)_\w+|language|file_suffix|random_seed"
)


class ForeignSpec(Spec, frozen=True):
    evaluator: str = "evaluator.py"
    suffix: str = ""
    """That of the file that the evaluator is given, if not the initial program's."""
    cascade_thresholds: tuple[float, ...] = ()
    """The score that each stage but the last must reach."""
    features: tuple[str, ...] = ()
    """Metrics that describe a program, and take no part in its score."""
    metric: str = "combined_score"
    """The metric that is the score."""
    averaged: tuple[str, ...] = ()
    """Metrics whose mean is the score if `metric` is absent, each negated if its name has a minus in front."""
    keywords: dict[str, Any] = {}
    """More arguments for an evaluator's functions."""
    arguments: tuple[str, ...] = ()
    """More arguments for an evaluator that is a script."""
    artifacts: bool = True
    """Whether an evaluator's artifacts go into the feedback."""

    unscored: ClassVar[tuple[str, ...]] = (*Spec.unscored, "artifacts")


@dataclass(frozen=True)
class Parts:
    folder: Folder
    program: Path | None
    evaluator: str
    config: Path | None
    is_guessed: bool = False
    """Whether the program was found by its name, and not given."""
    description: Path | None = None

    def name_of(self, path: Path | None) -> str:
        """That of a file among the task's, or nothing."""
        name = os.path.relpath(path, self.folder.root) if path else ""
        return name if name in self.folder.sizes else ""


def record_foreign(
    parts: Parts, config: Config, spec: ForeignSpec, format: str, description: str, stages: int = 0
) -> LoadedTask:
    folder, recording, program = parts.folder, Recording(parts.folder), parts.program
    evaluator = folder.add(spec.evaluator, "evaluator")
    data = folder.select(spec.data, "data")
    baselines = imported_modules(folder.text(evaluator))
    starts = [parts.name_of(program), *folder.find_all("initial_program.*", "initial.*")]
    unscored = {name for name in starts if PurePosixPath(name).stem not in baselines}
    unscored.add(parts.name_of(parts.description))
    if name := parts.name_of(parts.config):
        rest = {key: value for key, value in config.values.items() if not _FOR_THE_SEARCH.fullmatch(key)}
        recording.identities[name] = hash_of(rest) if rest else ""
    recording.record(code=[evaluator, starts[0]], unscored=unscored - {""}, private={*data} - {evaluator})
    file = f"candidate_program{spec.suffix or (program.suffix if program else '.py')}"
    code = read_text(program) if program else ""
    task = Task(
        name=task_name(folder.root),
        format=format,
        fingerprint="",
        description=description,
        direction=spec.direction,
        max_score=spec.max_score,
        language=language_of(file),
        program=file,
        initial=recording.put_program(code, program.name) if program and code.strip() else None,
        stages=stages,
        noisy=spec.noisy,
    )
    return recording.finish(task, spec)


def suffix_for(parts: Parts, given: str | None, language: str | None) -> str:
    """As in those tools, a `file_suffix` of .py is the same as none."""
    if given and (suffix := f".{given.strip().lstrip('.')}") != ".py":
        if not re.fullmatch(r"[\w.+-]{2,20}", suffix):
            raise InputError(f"{parts.config}: `file_suffix` must be like .cpp, not {given!r:.40}.")
        return "" if parts.program and parts.program.suffix == suffix else suffix
    if parts.program or not language:
        return ""
    suffixes = [suffix for suffix, name in LANGUAGES.items() if name == language.lower().replace("++", "pp")]
    return ".cpp" if ".cpp" in suffixes else next(iter(suffixes), ".txt")


def task_name(folder: Path) -> str:
    """The folder's name, with its parent's where it is only a number."""
    return f"{folder.parent.name}-{folder.name}" if folder.name.isdigit() else folder.name


def model_names(names: list[str], where: Path | None) -> list[str]:
    for name in names:
        if name.strip().lower().startswith("command:"):
            raise InputError(f"{where} names a command as its model. Only your own --model may do that.")
    return list(dict.fromkeys(names))


class Harness:
    """Runs the evaluator in a copy of the task's folder, with stand-ins for the other tool's modules."""

    def __init__(self, runner: Runner, spec: ForeignSpec, stand_ins: Mapping[str, str]) -> None:
        self._runner = runner
        self._evaluator = spec.evaluator
        self._harness = runner.helper("evaluating")
        self._project = runner.workspace.project()
        self._stand_ins = runner.workspace.root / "stand-ins"
        for name, source in stand_ins.items():
            folder = self._stand_ins / name.partition("/")[0]
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            for package in PurePosixPath(name).parents[:-1]:
                (folder / package / "__init__.py").touch()
            (folder / name).write_bytes(inside(source))

    async def run(
        self, function: str, args: list[Any], files: Mapping[str, bytes], seed: int, gpu: int | None
    ) -> Result:
        action = Call(self._harness, function, [self._evaluator, str(self._stand_ins), *args])
        job = self._project.job(action, files, read=[self._stand_ins], limits=self._runner.limits, seed=seed, gpu=gpu)
        return await self._runner.run(job)


def tampering(rebound: list[Any]) -> Outcome:
    names = ", ".join(map(str, rebound[:5]))
    return Outcome("invalid", feedback=f"The program changed {names:.300}, which the evaluator relies on.")

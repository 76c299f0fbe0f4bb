"""Run the user's commands on a version of the repository, each time in a fresh copy."""

import os
import re
import shlex
import shutil
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from ....sandbox import Command, File, Result
from ...settings import cores
from ..outcomes import clip, failure, printed
from ..runner import Runner
from ..timing.evaluation import Rejected
from ..workspace import Project
from .probes import FOLDER

Files = Mapping[str, File]

MAX_STDOUT_KB = 16 << 10

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_BUILTINS = ("cd", "command", "echo", "kill", "printf", "time")
_BYTECODE = "__pycache__"


class Step:
    """One command. What the original's run of it built, and how long that took, bound every later run."""

    def __init__(self, runner: Runner, role: str, command: str, project: Project) -> None:
        self.role, self.command = role, command
        self._runner, self._project = runner, project
        self._longest = 0.0
        self._own = set(runner.workspace.names)
        self._limits = runner.limits
        self._products: dict[str, File] = {}

    async def run(
        self, files: Files, gpu: int | None, *, collect: bool = False, seed: int = 0, python_path: str = ""
    ) -> Result:
        """The sandbox's settings for jobs that run side by side are undone, so that it runs as it does by hand."""
        env = {name: os.environ.get(name, str(cores())) for name in _THREAD_SETTINGS}
        env |= {"PYTHONUNBUFFERED": "", "PYTHONDONTWRITEBYTECODE": "", "EVOLOG_SEED": str(seed)}
        if any(name.startswith(FOLDER) for name in files):  # It is probed.
            env["CUDA_LAUNCH_BLOCKING"] = "1"  # Or a kernel's time would fall on a later line, outside the target.
        script = _ending_in_exec(self.command)
        if python_path:  # First, even where the command sets the path itself.
            script = f'export PYTHONPATH="$PYTHONPATH"; {script}'.replace(
                "PYTHONPATH=", f'PYTHONPATH="$PWD/{python_path}":'
            )
        action = Command(["/bin/sh", "-c", f'export EVOLOG_DIR="$PWD"; {script}'], stdout_kb=MAX_STDOUT_KB, timed=True)
        job = self._project.job(action, files, limits=self._limits, env=env, gpu=gpu, collect_changes=collect)
        result = await self._runner.run(job)
        self._longest = max(self._longest, result.seconds)
        return replace(result, stdout=result.stdout.replace(f"{result.folder}/", ""))

    def limit_time(self) -> None:
        """Once the original has had its runs."""
        self._limits = replace(self._limits, seconds=min(self._limits.seconds, round(3 * self._longest + 10)))

    async def passing(self, files: Files, gpu: int | None, *, collect: bool = False, seed: int = 0) -> Result:
        return self.require_success(await self.run(files, gpu, collect=collect, seed=seed))

    def require_success(self, result: Result) -> Result:
        if result.status == "ok":
            return result
        outcome, output = failure(result), printed(result)
        headline = f"The {self.role}, `{self.command}`, failed: {result.error}"
        is_wrong = outcome.status == "crashed" and self.role == "tests"
        feedback = clip(f"{headline}\n{output}")
        raise Rejected(
            replace(outcome, status="invalid" if is_wrong else outcome.status, feedback=feedback, output="", fault="")
        )

    def starting_from(self, files: Files) -> Files:
        """With what the original built, so that only what has changed is built again."""
        return overlaid(self._products, files)

    def learn(self, files: Files, result: Result) -> Files:
        """From the original's run."""
        self._products = {name: file for name, file in result.files.items() if _is_product(name, files)}
        return {**files, **self._products}

    async def products_of(self, files: Files, gpu: int | None) -> Files:
        return self.keep(files, await self.passing(self.starting_from(files), gpu, collect=True))

    def keep(self, files: Files, result: Result) -> Files:
        """The files that later runs start with: those that a candidate's run built, but no cache of its own.

        A file counts as built if the original's run left one of that name, or of that type in the same new folder.
        """
        made = {name: file for name, file in result.files.items() if _is_product(name, files)}
        if tampered := [name for name in made if name in self._own and name not in self._products]:
            raise Rejected(f"The program changed {min(tampered)} as the {self.role} ran. It may not.")
        folders = {str(folder) for name in self._own for folder in PurePosixPath(name).parents}
        kinds = {_kind(name, folders) for name in self._products}
        built = {name: file for name, file in made.items() if self.role == "build" or _kind(name, folders) in kinds}
        return {**files, **built}


def stamped(contents: Mapping[str, bytes], executables: Collection[str] = ()) -> Files:
    """Newer than all that has been built so far, and older than all that will be."""
    now = time.time_ns()
    return {name: File(data, 0o755 if name in executables else 0o644, now) for name, data in contents.items()}


def overlaid(lower: Files, upper: Files) -> Files:
    """Python takes a source of the same size and second for the same, so the bytecode of a replaced one must go."""
    stale = {_bytecode_of(name) for name in upper if name.endswith(".py")}
    return {name: file for name, file in lower.items() if name.rsplit(".", 2)[0] not in stale} | {**upper}


def _ending_in_exec(command: str) -> str:
    """A last program takes the shell's place where that changes nothing, so that its waits for a core can be seen."""
    head, joint, last = command.rpartition("&&")
    try:
        before, words = (list(shlex.shlex(part, posix=True, punctuation_chars=True)) for part in (head, last))
    except ValueError:
        return command
    program = next((word for word in words if not re.match(r"\w+=", word)), "")
    is_plain = not any(word != "&&" and re.fullmatch(r"[;&|()`]+", word) for word in (*before, *words))
    is_program = "/" in program or program == "python" or (program not in _BUILTINS and shutil.which(program))
    if not (is_plain and is_program) or re.search(r"\n|=~", command):
        return command
    return f"{head}{joint} exec {'env ' * (program != words[0])}{last}"


def _is_product(name: str, given: Files) -> bool:
    return name not in given and not name.startswith(FOLDER)


def _bytecode_of(name: str) -> str:
    path = PurePosixPath(name)
    return str(path.parent / _BYTECODE / path.stem)


def _kind(name: str, folders: Collection[str]) -> tuple[str, str]:
    path = PurePosixPath(name)
    new = [folder for folder in path.parents if str(folder) not in folders]
    return (str(new[-1]), path.suffix) if new else (name, "")

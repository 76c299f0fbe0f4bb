"""Start a run on a repository, or find out where its benchmark spends its time."""

import os
import shlex
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ..config import configure
from ..config.overrides import Overrides, split_task
from ..config.user_file import user_settings
from ..errors import InputError
from ..loop.engine import Engine
from ..tasks.contract import LoadedTask
from ..tasks.repository.loading import load_repository
from ..tasks.repository.profile import HotSpot, hot_spots
from ..tasks.repository.spec import OPTIONS
from ..tasks.workspace import BUNDLED
from . import launch

EXAMPLE = {"targets": ["geometry.py::close_pairs"], "test": "python -m unittest", "bench": "python bench.py"}


@asynccontextmanager
async def start(
    folder: Path, given: Overrides, *, db: Path | None = None, name: str | None = None
) -> AsyncIterator[Engine]:
    loaded, for_run = _load(folder, given)
    if not loaded.task.initial:
        raise InputError('Say what may change, as with targets=["src/text.py::wrap"].')
    async with launch.start(loaded, for_run, db=db, name=name) as engine:
        yield engine


async def profile(folder: Path, given: Overrides) -> list[HotSpot]:
    loaded, for_run = _load(folder, given)
    settings, _ = configure.for_new_run({}, {key: value for key, value in for_run.items() if key != "cluster"})
    return await hot_spots(loaded, configure.host_of(settings))


def write_example(folder: Path) -> None:
    """Into a new or empty folder. One that has it already is left as it is."""
    files = sorted((BUNDLED / "repository").glob("*.py"))
    if all((folder / file.name).is_file() for file in files):
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder for the example.")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, folder / file.name)


def _load(folder: Path, given: Overrides) -> tuple[LoadedTask, Overrides]:
    settings, for_run = split_task({key: value for key, value in given.items() if key not in OPTIONS})
    # A command such as `true` is text, whatever it looks like.
    settings |= {key: str(value) if isinstance(value, str) else value for key, value in given.items() if key in OPTIONS}
    chosen, _ = configure.for_new_run({}, for_run)
    loaded = load_repository(folder, settings, chosen.allow_read)
    if not {"python", "cluster"} & {*user_settings(), *for_run} and (
        python := _users_python(folder, str(settings["bench"]))
    ):
        for_run = {**for_run, "python": python}
    return loaded, for_run


def _users_python(folder: Path, bench: str) -> str | None:
    """That of the environment which the benchmark names, or else the one that `python` starts in the user's shell."""
    with suppress(ValueError):
        for word in shlex.split(bench):
            if "/" in word and os.path.isfile((environment := (folder / word).parent.parent) / "pyvenv.cfg"):  # noqa: PTH113
                return str(environment.absolute())
    found = shutil.which("python") or shutil.which("python3")
    if found is None:
        return None
    # pyenv and its like put a script on the PATH, which chooses the interpreter by the folder.
    asked = subprocess.run(
        [found, "-I", "-c", "import sys; print(sys.executable)"], cwd=folder, capture_output=True, check=False
    )
    return os.fsdecode(asked.stdout).strip() or None

"""Writing a candidate's program out as files."""

import os
from pathlib import Path

from ..eventlog.events import Task
from ..eventlog.reader import Log
from .errors import InputError
from .state import Candidate, State
from .tasks.bundle import BundleError, program_files, split
from .tasks.folder import relative_name


def save_program(
    run: State, candidate: Candidate, target: Path, as_folder: bool = False, overwrite_task: bool = False
) -> list[Path]:
    """Write to the file `target`, or into it if it is a folder or the program has several files."""
    if candidate.code is None:
        raise InputError(f"Candidate {candidate.id} has no program.")
    try:
        files = split(run.task, run.texts[candidate.code])
    except BundleError as error:
        raise InputError(f"Candidate {candidate.id} cannot be written as files: {error}") from error
    as_folder = as_folder or len(files) > 1 or target.is_dir()
    if as_folder and target.is_file():
        raise InputError(f"{target} is a file, and this needs a folder.")
    paths = {target / relative_name(name) if as_folder else target: content for name, content in files.items()}
    protected = [] if overwrite_task else _own_files(run.task)
    for path in filter(Path.exists, paths):
        if any(map(path.samefile, protected)):
            raise InputError(f"That would overwrite the task's own {path}. Name another place, or add --force.")
    for path, content in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    return list(paths)


def is_part_of_log(log: Log, path: Path) -> bool:
    return path.resolve() in (log.path.with_name(log.path.name + ending) for ending in ("", "-wal", "-shm"))


def _own_files(task: Task) -> list[Path]:
    """What the task was read from, as far as it is still there. A bundled task has a name, and no path."""
    origin = task.spec.get("origin")
    given = [Path(str(each)) for each in (task.source, *(origin.values() if isinstance(origin, dict) else ())) if each]
    places = [place for place in given if place.is_absolute()]
    folders = {place if place.is_dir() else place.parent for place in places}
    names = (*task.files, *task.data, *program_files(task), "task.toml", "config.yaml")
    inside = [] if task.format == "imported" else [folder / name for folder in folders for name in names]
    return [path for path in (*places, *inside) if os.path.isfile(path)]  # noqa: PTH113 - It never raises.

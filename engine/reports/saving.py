"""Writing files for the user, such as a candidate's program, without harming those that are there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...eventlog.events import Task
from ...eventlog.permissions import PRIVATE
from ...paths import expanded
from ..errors import InputError
from ..programs.bundle import BundleError, program_files, split
from ..state.state import Candidate, State
from ..tasks.folder import relative_name


def save_program(
    run: State, candidate: Candidate, target: Path, as_folder: bool = False, force: bool = False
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
    # A log can come from anyone, and a file such as .bashrc or .git/config is run without being asked for.
    if as_folder and not force and (hidden := [name for name in files if "/." in f"/{name}"]):
        raise InputError(f"The program has the hidden file {hidden[0]}. Read it, and add --force to write it.")
    protected = [] if force else _own_files(run.task)
    for path in filter(Path.exists, paths):
        refuse_database(path)
        if any(map(path.samefile, protected)):
            raise InputError(f"That would overwrite the task's own {path}. Name another place, or add --force.")
    for path, content in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
    return list(paths)


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def main_file(path: Path) -> Path:
    """The database, if `path` is one of the files that SQLite keeps beside it, and otherwise `path`."""
    return Path(str(path.resolve()).removesuffix("-wal").removesuffix("-shm"))


def refuse_database(path: Path) -> None:
    if is_database(main_file(path)):
        raise InputError(f"{path} belongs to a log or another database, which would be lost. Name another file.")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to. It becomes `target` only once it is whole, and is private, as the log is."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".evolog-") as folder:
        yield (draft := Path(folder) / "draft")
        draft.chmod(PRIVATE)
        draft.replace(target)


def destination(typed: str | None) -> Path | None:
    """What `-o` names. None is standard output."""
    return None if not typed or typed == "-" else expanded(typed)


def _own_files(task: Task) -> list[Path]:
    """What the task was read from, as far as it is still there. A bundled task has a name, and no path."""
    origin = task.spec.get("origin")
    given = [Path(str(each)) for each in (task.source, *(origin.values() if isinstance(origin, dict) else ())) if each]
    places = [place for place in given if place.is_absolute()]
    folders = {place if place.is_dir() else place.parent for place in places}
    names = (*task.files, *task.data, *program_files(task), "task.toml", "config.yaml")
    inside = [] if task.format == "imported" else [folder / name for folder in folders for name in names]
    return [path for path in (*places, *inside) if os.path.isfile(path)]  # noqa: PTH113 - It never raises.

"""Writing files for the user, such as a candidate's program, without harming those that are there."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from ...eventlog.events import Task
from ...eventlog.permissions import PRIVATE
from ...eventlog.texts import text_id
from ...paths import expanded
from ..errors import InputError
from ..programs.bundle import BundleError, program_files
from ..programs.regions import split_lines
from ..state.state import Candidate, State
from ..tasks.folder import relative_name
from .merge import MergeConflict, merge, merge_base
from .patch import files_of


def save_program(
    run: State,
    candidate: Candidate,
    target: Path,
    as_folder: bool = False,
    force: bool = False,
    notify: Callable[[str], None] = lambda note: None,
) -> list[Path]:
    """Write to the file `target`, or into it if it is a folder or the program has several files.

    What a file holds is never lost: it is merged with the program, or kept as a backup, or nothing is written.
    """
    if candidate.code is None:
        raise InputError(f"Candidate {candidate.id} has no program.")
    try:
        files = files_of(run, run.texts[candidate.code])
    except BundleError as error:
        raise InputError(f"Candidate {candidate.id} cannot be written as files: {error}") from error
    as_folder = as_folder or len(files) > 1 or target.is_dir()
    if as_folder and target.is_file():
        raise InputError(f"{target} is a file, and this needs a folder.")
    # A log can come from anyone, and a file such as .bashrc or .git/config is run without being asked for.
    if as_folder and not force and (hidden := [name for name in files if "/." in f"/{name}"]):
        raise InputError(f"The program has the hidden file {hidden[0]}. Read it, and add --force to write it.")
    paths = {name: target / relative_name(name) if as_folder else target for name in files}
    own_files, contents, backups = _own_files(run.task), dict(files), set()
    for name, path in paths.items():
        refuse_database(path)
        if not path.is_file():
            continue
        if (is_own := any(map(path.samefile, own_files))) and not force:
            raise InputError(f"That would change the task's own {path}. Name another place, or add --force.")
        if (content := _updated(run, name, files[name], path, is_own)) is None:
            backups.add(name)
        else:
            contents[name] = content
    for name, path in paths.items():
        if name in backups:
            notify(f"What {path} held before is now in {_back_up(path)}.")
        _write(path, contents[name].encode(errors="surrogateescape"))
        if split_lines(contents[name]) != split_lines(files[name]):
            notify(f"{path} keeps your later edits, so it differs from the program that was scored.")
    return list(paths.values())


def _updated(run: State, name: str, program: str, path: Path, is_own: bool) -> str | None:
    """What a file that exists is to hold, or None if the program cannot replace it without a loss."""
    raw = path.read_bytes()
    if not is_own and (not raw or raw == program.encode(errors="surrogateescape") or text_id(raw) in run.texts):
        return program
    current, (initial, *bests) = raw.decode(errors="surrogateescape"), _versions(run, name)
    if not is_own and path.name != Path(name).name:  # No copy of the program's file, so no place for a merge.
        return None
    try:
        return merge(merge_base(initial, bests, current), current, program)
    except MergeConflict as conflict:
        if not is_own:
            return None
        raise InputError(
            f"You have edited {path} around line {conflict.line}, which the winner changes too, so nothing was"
            " written. Save the winner in another place with -o, and merge the two by hand."
        ) from None


def _versions(run: State, name: str) -> Iterator[str]:
    """That file in the initial program, and in each best that may have been saved over it."""
    for code in (run.initial.code if run.initial else None, *(run.candidates[each].code for each in run.improvements)):
        version = ""
        with suppress(BundleError):
            version = files_of(run, run.texts[code])[name]
        yield version


def _back_up(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.orig{number or ''}") for number in count())
    backup = next(each for each in names if not os.path.lexists(each))
    return Path(shutil.copy2(path, backup))


def _write(path: Path, content: bytes) -> None:
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    elif path.read_bytes() != content:
        with replacing(path, path.stat().st_mode) as draft:
            draft.write_bytes(content)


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
def replacing(target: Path, mode: int = PRIVATE) -> Iterator[Path]:
    """A path to write to. It becomes `target` only once it is whole."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".evolog-") as folder:
        yield (draft := Path(folder) / "draft")
        draft.chmod(mode)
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

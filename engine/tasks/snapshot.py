"""A recorded task laid out on disk, for the sandbox to read."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ...eventlog.events.base import TextId
from ...eventlog.events.task import Task
from ..errors import InputError
from .folder import relative_name
from .recording import digest

INSIDE = Path(__file__).with_name("inside")
BUNDLED = Path(__file__).resolve().parents[2] / "examples"


@dataclass(frozen=True)
class View:
    """The files that one kind of job may read."""

    root: Path
    read: tuple[Path, ...]
    """The root, and the data that links in it lead to."""

    def links(self, beside: Collection[str] = ()) -> dict[str, Path]:
        """Links that put these files in a job's folder, around the job's own files."""
        opened = {str(parent) for name in beside for parent in PurePosixPath(name).parents} | {"."}
        folders = [self.root / name for name in sorted(opened) if (self.root / name).is_dir()]
        links = {str(path.relative_to(self.root)): path for folder in folders for path in folder.iterdir()}
        return {name: path for name, path in links.items() if name not in opened and name not in beside}


class Snapshot:
    def __init__(self, task: Task, read: Callable[[TextId], bytes], root: Path) -> None:
        self.root = root
        self.task = task
        self.names = sorted(map(relative_name, [*task.files, *task.data]))
        self.stored = {name: read(key) for name, key in task.files.items()}
        self.initial = read(task.initial).decode(errors="replace") if task.initial else ""
        self.private = [root, BUNDLED]
        """All that views hold, and the bundled checkers, which lie among the interpreter's packages."""
        self._source = Path(task.source)
        self._views = 0
        check_data(task)

    def view(self, names: Iterable[str], extra: Mapping[str, bytes] = {}) -> View:
        """Lay out some of the task's files, and `extra`. Call it before the sandbox starts."""
        self._views += 1
        root, names = self.root / f"view{self._views}", set(names)
        stored = {**extra, **{name: self.stored[name] for name in names & self.stored.keys()}}
        referred = self._fewest_paths(names & self.task.data.keys(), stored)
        root.mkdir()
        try:
            for name, content in stored.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(content)
                (root / name).chmod(mode_for(content))
            for name in referred:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).symlink_to((self._source / name).resolve())
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise InputError(f"The task records {error.filename} as both a file and a folder.") from None
        data = [(self._source / name).resolve() for name in referred]
        self.private += data
        return View(root, (root, *data))

    def inputs(self) -> list[str]:
        """The file of each case, if the task's cases are files."""
        names = [str(name) for name in self.task.spec.get("inputs", ())]
        if names and (len(names) != self.task.cases or not set(names) <= set(self.names)):
            raise InputError("The recorded task's inputs are not its recorded files.")
        return names

    def content(self, name: str) -> bytes | Path:
        """A file's bytes, or its place if it is held by reference."""
        return self.stored[name] if name in self.stored else self._source / name

    def _fewest_paths(self, names: set[str], stored: Collection[str]) -> list[str]:
        """`names`, with a folder in the place of its files wherever it holds nothing else."""
        folders = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
        mixed = {str(parent) for name in stored for parent in PurePosixPath(name).parents}
        whole: set[str] = set()
        for folder in sorted(folders - mixed, key=len, reverse=True):
            with os.scandir(self._source / folder) as entries:
                inside = {f"{folder}/{entry.name}": entry.is_symlink() for entry in entries}
            if all((name in names or name in whole) and not is_link for name, is_link in inside.items()):
                whole.add(folder)
        return sorted(name for name in names | whole if str(PurePosixPath(name).parent) not in whole)


def check_data(task: Task) -> None:
    """The files that the task holds by reference must be as they were recorded."""
    source = Path(task.source)
    for name, recorded in task.data.items():
        path = source / relative_name(name)
        if not path.is_file() or not path.resolve().is_relative_to(source.resolve()):
            raise InputError(f"The task's data file {path} is missing. Put it back, then try again.")
        if path.stat().st_size != recorded.size or digest(path).exact != recorded.sha256:
            raise InputError(f"The task's data file {path} has changed since it was recorded. Put it back.")


def mode_for(content: bytes) -> int:
    """Modes are not recorded, so a file may be run if it begins like a program."""
    return 0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644


def inside(name: str) -> bytes:
    """The source of a module that runs in the sandbox."""
    return (INSIDE / f"{name}.py").read_bytes()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A folder that is removed even if this process is killed: a shell waits for its pipe to close."""
    root = Path(tempfile.mkdtemp(prefix="evolog-task-")).resolve()
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0"', root],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        cwd="/",
        start_new_session=True,
    )
    try:
        yield root
    finally:
        shutil.rmtree(root, ignore_errors=True)
        janitor.kill()
        janitor.communicate()

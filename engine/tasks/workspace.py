"""A recorded task laid out on disk. The sandbox gives each job a private, writable copy of it."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ...eventlog.events.base import TextId
from ...eventlog.events.task import Task
from ...sandbox import Call, Command, File, Job, Tree
from ..errors import InputError
from ..programs.bundle import program_files
from .folder import relative_name
from .live import Neighbours, Watch
from .recording import sha256, too_large_to_copy

INSIDE = Path(__file__).with_name("inside")
BUNDLED = Path(__file__).resolve().parents[2] / "examples"


@dataclass(frozen=True)
class Project:
    """The files that one kind of job works among."""

    tree: Tree
    cwd: PurePosixPath
    """The task's folder within the tree."""
    read: tuple[Path, ...]
    """Large data, to which the tree only has links."""
    python_path: Sequence[str]

    def job(
        self,
        action: Call | Command,
        files: Mapping[str, bytes | File] = {},
        collect: Sequence[str] = (),
        read: Sequence[Path] = (),
        **options: Any,
    ) -> Job:
        """`files` and `collect` are relative to the task's folder, where the job starts."""
        return Job(
            action,
            files={str(self.cwd / name): file for name, file in files.items()},
            collect=[str(self.cwd / name) for name in collect],
            read=(*self.read, *read),
            tree=self.tree,
            cwd=str(self.cwd),
            **{"python_path": self.python_path, **options},
        )


class Workspace:
    def __init__(
        self,
        task: Task,
        read: Callable[[TextId], bytes],
        root: Path,
        allowed: Sequence[Path],
        data: Path | None,
        private: Sequence[str] = (),
    ) -> None:
        """`data` is where the files held by reference are, if not in the task's own folder."""
        self.root = root
        self.task = task
        self.names = sorted(map(relative_name, [*task.files, *task.data, *task.links, *task.empty_folders]))
        self.programs = [relative_name(name) for name in program_files(task)]
        self.initial = read(task.initial).decode(errors="replace") if task.initial else ""
        self.trees: list[Tree] = []
        self.watch = Watch([root, BUNDLED, *(Path(path).resolve() for path in private)])
        self._stored = {name: read(key) for name, key in task.files.items()}
        self._data = (data or Path(task.source)).resolve()
        self._linked = too_large_to_copy({name: file.size for name, file in task.data.items()})
        self._executables = set(task.executables)
        self._written: dict[str, Path] = {}
        self._neighbours = Neighbours(Path(task.source), allowed, self.watch)
        self.private = [*self.watch.closed, *self._neighbours.private]
        """Closed to every job that is not given them. The bundled checkers lie among the interpreter's packages."""
        check_data(task, self._data)

    def project(self, only: Iterable[str] | None = None, without: Collection[str] = ()) -> Project:
        """Lay out the task's files, or some of them. Call it before the sandbox starts."""
        names = set(self.names if only is None else only).difference(without)
        top, around = self.root / f"tree{len(self.trees)}", self._neighbours
        home = top / around.cwd
        data = {name: self._data / name for name in self._fewest_paths(names & self._linked)}
        links = {name: self.task.links[name] for name in names & self.task.links.keys()} | data
        try:
            for name in (".", *names.intersection(self.task.empty_folders)):
                (home / name).mkdir(parents=True, exist_ok=True)
            for name in sorted(names & (self._stored.keys() | self.task.data.keys()) - self._linked):
                self._write(name, home / name)
            around.copy_to(top)
            # Links come last, so that nothing is written through one.
            for name, target in sorted(({str(around.cwd / n): to for n, to in links.items()} | around.links).items()):
                _link(top, name, target)
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise InputError(f"The task records {error.filename} as both a file and a folder.") from None
        for path in data.values():
            self.watch.add(path)
            self.private.append(path)
        self.trees.append(Tree(top, at=around.top))
        return Project(self.trees[-1], around.cwd, tuple(data.values()), self.import_roots(self.programs))

    def import_roots(self, programs: Iterable[str]) -> list[str]:
        """The folders from which these files are imported, so that they can come before any installed copy."""
        roots = []
        for path in (PurePosixPath(name) for name in programs if name.endswith(".py")):
            packages = [folder for folder in path.parents[:-1] if f"{folder}/__init__.py" in self.names]
            roots += ["src"] if path.parts[0] == "src" and "src/__init__.py" not in self.names else []
            roots.append(str(packages[-1].parent) if packages else ".")
        return list(dict.fromkeys(roots))

    def inputs(self) -> list[str]:
        """The file of each case, if the task's cases are files."""
        names = [str(name) for name in self.task.spec.get("inputs", ())]
        if names and (len(names) != self.task.cases or not set(names) <= {*self._stored, *self.task.data}):
            raise InputError("The recorded task's inputs are not its recorded files.")
        return names

    def content(self, name: str) -> bytes | Path:
        """A file's bytes, or its place if it is held by reference."""
        if name not in self._stored and name not in self.task.data:
            raise InputError(f"{name} is not among the task's recorded files.")
        return self._stored[name] if name in self._stored else self._written.get(name, self._data / name)

    def read_bytes(self, name: str) -> bytes:
        content = self.content(name)
        return content.read_bytes() if isinstance(content, Path) else content

    def text(self, name: str) -> str:
        return self.read_bytes(name).decode("utf-8-sig", errors="replace")

    def code(self) -> list[str]:
        """The initial program, and the Python source that an evaluation starts from or imports."""
        recorded = self._stored.keys() | self.task.data.keys()
        return [self.initial, *(self.text(name) for name in self.task.spec.get("code", ()) if name in recorded)]

    def _write(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if name in self._written:
            path.hardlink_to(self._written[name])
            return
        if name in self._stored:
            path.write_bytes(self._stored[name])
        else:
            shutil.copyfile(self._data / name, path)
        path.chmod(0o755 if name in self._executables else mode_for(self._stored.get(name, b"")))
        self._written[name] = path

    def _fewest_paths(self, names: set[str]) -> list[str]:
        """`names`, with a folder in the place of its files wherever it holds nothing else."""
        folders = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
        mixed = {
            str(parent) for name in {*self.names, *self.programs} - names for parent in PurePosixPath(name).parents
        }
        whole: set[str] = set()
        for folder in sorted(folders - mixed, key=len, reverse=True):
            with os.scandir(self._data / folder) as entries:
                inside = {f"{folder}/{entry.name}": entry.is_symlink() for entry in entries}
            if all((name in names or name in whole) and not is_link for name, is_link in inside.items()):
                whole.add(folder)
        return sorted(name for name in names | whole if str(PurePosixPath(name).parent) not in whole)


def _link(top: Path, name: str, target: str | Path) -> None:
    path = top / name
    if Path(os.path.realpath(path.parent)) != path.parent:
        raise NotADirectoryError(0, "", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        path.symlink_to(target)


def check_data(task: Task, folder: Path) -> None:
    """The files that the task holds by reference must be as they were recorded."""
    for name, recorded in task.data.items():
        path = folder / relative_name(name)
        if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The task's data file {path} is missing. Put it back, then try again.")
        if path.stat().st_size != recorded.size or sha256(path) != recorded.sha256:
            raise InputError(f"The task's data file {path} has changed since it was recorded. Put it back.")


def mode_for(content: bytes) -> int:
    """A file that begins like a program may be run, whatever mode was recorded."""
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

"""Files that are not in the log and not the task's own, or too large to copy: their hashes, and changes to them."""

import asyncio
import math
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import msgspec

from ...paths import expanded
from ..errors import InputError, SetupError
from .contract import LoadedTask
from .exclusions import CREDENTIALS, LOG, is_named_like_credentials
from .folder import MAX_TEXT_BYTES, Folder, TooManyFilesError, list_folder
from .recording import MAX_COPIED_FILES, hash_of, sha256, too_large_to_copy

MAX_NOTES = 8
WATCHING_SHARE = 0.05
"""The most of a run's time that goes into looking for changes."""


def with_allowed(loaded: LoadedTask, allow_read: Iterable[str]) -> LoadedTask:
    """Add what --allow-read opens to the fingerprint, and name what the task still cannot see."""
    task, home = loaded.task, Path(loaded.task.source)
    paths = sorted({path for given in allow_read if (path := expanded(given).resolve()).exists()})
    hidden = {home / name: f"{name} {reason}" for name, reason in task.spec.get("left_out", {}).items()}
    hidden |= {
        Path(to): f"{name} is a link out of the task's folder" for name, to in task.links.items() if to[0] == "/"
    }
    notes = [
        f"{what}, so the task cannot see it. If it should, add: --allow-read {path}"
        for path, what in hidden.items()
        if not any(path == each or (path.is_relative_to(each) and not home.is_relative_to(each)) for each in paths)
    ][:MAX_NOTES]
    allowed = {}
    for path in filter(_is_followed, paths):
        if folder := _listing(path, [home]):
            allowed[str(path)] = hash_of({name: _identity(folder.root / name) for name in _watched(folder)})
        else:
            notes.append(f"{path} has more than {MAX_COPIED_FILES:,} files, so a change to them will not be noticed.")
    if allowed:
        fingerprint = hash_of([task.fingerprint, sorted(allowed.values())])
        task = msgspec.structs.replace(task, allowed=allowed, fingerprint=fingerprint)
    return replace(loaded, task=task, notes=[*notes, *loaded.notes])


class Watch:
    """Notices a change to files that jobs read where they lie."""

    def __init__(self, closed: Sequence[Path]) -> None:
        self.closed = closed
        """Folders that no job can read, even within what is allowed."""
        self._stamps: dict[Path, dict[Path, tuple[int, int]]] = {}
        self._next_look = 0.0
        self._changed: Path | None = None
        self._added: Path | None = None

    def add(self, path: Path) -> None:
        self._stamps[path] = self._stamps_in(path)

    async def check(self) -> dict[str, str]:
        """Raises `SetupError` if a file has changed or gone. A new one, which may not matter, gives a warning."""
        began = time.monotonic()
        if self._stamps and began >= self._next_look:
            self._next_look = math.inf
            try:
                await asyncio.to_thread(self._look)
            finally:
                self._next_look = began + (time.monotonic() - began) / WATCHING_SHARE
        if self._changed:
            raise SetupError(
                f"{self._changed} changed during the run, so new scores would not compare with the old. "
                "Put it back and resume, or resume with --rescore."
            )
        warning = f"{self._added} appeared during the run. If the task reads it, resume with --rescore."
        return {"new file": warning} if self._added else {}

    def _look(self) -> None:
        for path, before in self._stamps.items():
            now = self._stamps_in(path)
            self._changed = self._changed or next((file for file in before if now.get(file) != before[file]), None)
            self._added = self._added or min(now.keys() - before.keys(), default=None)

    def _stamps_in(self, path: Path) -> dict[Path, tuple[int, int]]:
        stamps = {}
        with suppress(OSError, InputError):  # What has gone is missing from the result, and so is a change.
            skip = _names_within(path, self.closed)
            names = _watched(list_folder(path, obey_git=False, skip=skip)) if path.is_dir() else [""]
            for file in (path / name for name in names):
                status = file.stat()
                stamps[file] = status.st_size, status.st_mtime_ns
        return stamps


class Neighbours:
    """The paths of --allow-read, placed around the task's folder as they are on the machine.

    A project around the task is copied, since its owner goes on working in it. Other paths are linked and watched.
    """

    def __init__(self, home: Path, allowed: Sequence[Path], watch: Watch) -> None:
        is_placed = home.is_absolute() and len(home.parts) > 1  # A bundled task has only a name.
        home = home.resolve()
        near = [path for path in allowed if is_placed and path.parts[1:2] == home.parts[1:2]]
        self.top = Path(os.path.commonpath([home, *near])) if is_placed else None
        """The folder that holds them all."""
        self.cwd = PurePosixPath(home.relative_to(self.top or home))
        self.links: dict[str, str | Path] = {}
        self.private: list[Path] = []
        """What stays closed within a project around the task."""
        self._copied: list[Path] = []
        self._folders: list[Path] = []
        for path in (path for path in allowed if path != home):
            folder = _listing(path, [home, *watch.closed])
            is_around = is_placed and home.is_relative_to(path)
            if is_around:
                left_out = folder.left_out.items() if folder else ()
                closed = [home, *(path / name for name, reason in left_out if reason in (CREDENTIALS, LOG))]
                self.private += [each for each in closed if each.exists() and each not in allowed]
            elif folder and _is_followed(path):
                watch.add(path)
            if folder and is_around and path in near:
                self._copy(folder, home, watch)
            elif path in near:
                self._link(path, home)

    def copy_to(self, top: Path) -> None:
        assert self.top or not self._copied
        for path in self._folders:
            (top / self._name(path)).mkdir(parents=True, exist_ok=True)
        for path in self._copied:
            copy = top / self._name(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)

    def _copy(self, folder: Folder, home: Path, watch: Watch) -> None:
        large = too_large_to_copy(folder.sizes)
        tops = {name.partition("/")[0] for name in large}
        for path in (path for top in tops for path in self._link(folder.root / top, home)):
            watch.add(path)
        self._copied += [folder.root / name for name in folder.sizes.keys() - large]
        self._folders += [folder.root / name for name in folder.empty_folders if name.partition("/")[0] not in tops]
        links = {name: to for name, to in folder.links.items() if name.partition("/")[0] not in tops}
        self.links |= {self._name(folder.root / name): to for name, to in links.items()}

    def _link(self, path: Path, home: Path) -> list[Path]:
        """Link a path, or if the task lies within it, all that is beside the way there."""
        if path == home:
            return []
        if home.is_relative_to(path):
            return [linked for child in path.iterdir() for linked in self._link(child, home)]
        self.links[self._name(path)] = path
        return [path]

    def _name(self, path: Path) -> str:
        assert self.top
        return str(path.relative_to(self.top))


def _listing(path: Path, without: Sequence[Path]) -> Folder | None:
    """What a path holds apart from some folders. None if that is too much to follow."""
    if path in without or not path.is_dir():
        return Folder(path.parent, sizes={path.name: path.stat().st_size} if path.is_file() else {})
    try:
        return list_folder(path, obey_git=False, max_files=MAX_COPIED_FILES, skip=_names_within(path, without))
    except TooManyFilesError:
        return None


def _names_within(folder: Path, paths: Sequence[Path]) -> list[str]:
    return [str(path.relative_to(folder)) for path in paths if path.is_relative_to(folder)]


def _is_followed(path: Path) -> bool:
    """Hidden files and credentials change for reasons that have nothing to do with scores."""
    return not path.name.startswith(".") and not is_named_like_credentials(path.name)


def _watched(folder: Folder) -> list[str]:
    return [name for name in folder.sizes if name not in folder.private]


def _identity(path: Path) -> str | list[int]:
    status = path.stat()
    return sha256(path) if status.st_size <= MAX_TEXT_BYTES else [status.st_size, status.st_mtime_ns]

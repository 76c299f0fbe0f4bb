"""A keeper's working copy of a project. It is copied once; after that, only what a job changed is restored.

An overlay mount would save the first copy, but Landlock has no mounts, and before Linux 6.6 an overlay
in memory cannot remove a folder and make it again.
"""

from __future__ import annotations

import os
import shutil
import stat
from contextlib import suppress
from typing import Iterator, NamedTuple

from . import inotify, scratch

# CLOSE_WRITE is the only sign of a write through mmap.
_CHANGES = inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE | inotify.MOVE | inotify.CREATE | inotify.DELETE


class _Stamp(NamedTuple):
    inode: int
    mode: int
    size: int
    times: tuple[int, int]

    @classmethod
    def of(cls, info: os.stat_result) -> _Stamp:
        if stat.S_ISDIR(info.st_mode):  # its times change with its entries, which are compared themselves
            return cls(info.st_ino, info.st_mode, 0, (0, 0))
        return cls(info.st_ino, info.st_mode, info.st_blocks * 512, (info.st_mtime_ns, info.st_ctime_ns))


class WorkingCopy:
    """Names are relative to the copy, and start with `./`."""

    def __init__(self, source: str, folder: str) -> None:
        self.source, self.folder = source, folder
        self.links: dict[str, str] = {}
        os.makedirs(folder, 0o700)
        self._held = f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}" if os.path.isdir("/proc") else folder
        self._stamps: dict[str, _Stamp] = {}
        self._entries: dict[str, list[str]] = {}
        self._watched: dict[int, str] = {}
        self._reported: set[str] = set()
        self._touched_folders: set[str] = set()
        self._events_suffice = True
        self._inotify = inotify.Inotify.open()
        self._copy(".")
        self._forget_events()

    def report(self, name: str) -> None:
        """Count a file as changed. `name` is relative to the copy, and may lie outside it."""
        if f"./{name}" in self._stamps:
            self._reported.add(f"./{name}")
            self._touched_folders.add(os.path.dirname(f"./{name}"))

    def distrust_events(self) -> None:
        """Compare every file this time, as when a hard link may have let a change go unreported."""
        self._events_suffice = False

    def finish(self) -> None:
        """Once the job is dead, find what events have missed."""
        self.changed()
        if self._inotify and not self._events_suffice:
            self._reported.update(self._differences("."))

    def changed(self) -> list[str]:
        """What was made, changed or removed. A folder stands for all that is in it."""
        for watch, mask, name in self._inotify.events() if self._inotify else ():
            if mask & inotify.OVERFLOW:
                self.distrust_events()
            elif watch in self._watched and mask & _CHANGES:
                self._touched_folders.add(self._watched[watch])
                if name and mask != inotify.ATTRIB | inotify.IS_FOLDER:
                    self._reported.add(f"{self._watched[watch]}/{name}")
        if not self._inotify:
            self._reported.update(self._differences("."))
        return [name for name in self._reported if self._reported.isdisjoint(_folders_above(name))]

    def growth(self, limit: int) -> int:
        """Bytes that the job has added, counted until past `limit`."""
        total = 0
        for name in self.changed():
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                info = os.lstat(self._path(name))
                if stat.S_ISDIR(info.st_mode):
                    total += scratch.size(self._path(name), limit - total)
                before = self._stamps[name].size if name in self._stamps else 0
                total += max(0, max(info.st_blocks * 512, scratch.BLOCK) - before)
        return total

    def changed_files(self) -> Iterator[str]:
        for name in sorted(self.changed()):
            yield name[2:]
            if not os.path.islink(self._path(name)):
                for folder, folders, files in os.walk(self._path(name)):
                    yield from (os.path.join(folder, file)[len(self._held) + 3 :] for file in folders + files)

    def restore(self) -> None:
        for name in self.changed():
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(os.lstat(self._path(name)).st_mode):
                    os.chmod(self._path(name), 0o700)
                    scratch.remove(self._path(name))
                else:
                    os.unlink(self._path(name))
            if name in self._stamps:
                self._copy(name)
        for name in self._touched_folders:
            self._copy_attributes(name)
        self._forget_events()

    def _path(self, name: str) -> str:
        """By a descriptor, which leads past whatever is mounted on the copy or over it."""
        return f"{self._held}/{name}"

    def _copy(self, name: str) -> None:
        source, target = f"{self.source}/{name}", self._path(name)
        mode = os.lstat(source).st_mode
        if stat.S_ISDIR(mode):
            os.makedirs(target, exist_ok=True)
            self._entries[name] = os.listdir(source)
            for entry in self._entries[name]:
                self._copy(f"{name}/{entry}")
            self._copy_attributes(name)
            self._watch(name)
        elif stat.S_ISLNK(mode):
            self.links[name] = os.readlink(source)
            os.symlink(self.links[name], target)
        else:
            shutil.copy2(source, target)
        self._stamps[name] = _Stamp.of(os.lstat(target))

    def _copy_attributes(self, name: str) -> None:
        source, target = os.stat(f"{self.source}/{name}"), self._path(name)
        os.chmod(target, stat.S_IMODE(source.st_mode) | 0o700)
        os.utime(target, ns=(source.st_atime_ns, source.st_mtime_ns))

    def _watch(self, name: str) -> None:
        if self._inotify:
            try:
                self._watched[self._inotify.watch(self._path(name), _CHANGES)] = name
            except OSError:  # the user's watches are used up
                os.close(self._inotify.fd)
                self._inotify = None

    def _differences(self, folder: str) -> Iterator[str]:
        self._touched_folders.add(folder)
        try:
            entries = {entry.name: entry.stat(follow_symlinks=False) for entry in os.scandir(self._path(folder))}
        except OSError:  # the job is changing it just now
            return
        for entry in {*entries, *self._entries[folder]}:
            name = f"{folder}/{entry}"
            if entry not in entries or _Stamp.of(entries[entry]) != self._stamps.get(name):
                yield name
            elif stat.S_ISDIR(entries[entry].st_mode):
                yield from self._differences(name)

    def _forget_events(self) -> None:
        for _ in self._inotify.events() if self._inotify else ():
            pass
        self._reported, self._touched_folders, self._events_suffice = set(), set(), True


def _folders_above(name: str) -> Iterator[str]:
    while "/" in name:
        name = name.rpartition("/")[0]
        yield name

"""Measuring, reading and removing a scratch folder, whatever a job has made of it."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import Any, Iterable

from .capture import private_buffer

BLOCK = 4096
_UNMEASURABLE = 1 << 62


def size(folder: str, limit: int) -> int:
    """Bytes in use, counting a block or more for each entry, and stopping once past `limit`."""
    total, pending = 0, [folder]
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        total += max(entry.stat(follow_symlinks=False).st_blocks * 512, BLOCK)
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
                    if total > limit:
                        return total
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:  # locked, or nested past the longest path
            return _UNMEASURABLE
    return total


def collect(folder: str, names: Iterable[str], into: int, limit: int, links: bool) -> list[Any]:
    """Append regular files, and perhaps links, to `into`, and describe each. The job must be dead."""
    found = []
    for name in names:
        path = os.path.normpath(os.path.join(folder, name))
        try:
            info, above = os.lstat(path), os.path.dirname(path)
            is_link = links and stat.S_ISLNK(info.st_mode)
            if not (is_link or stat.S_ISREG(info.st_mode)) or info.st_size > limit or os.path.realpath(above) != above:
                continue
            if not is_link and not os.access(path, os.R_OK):
                os.chmod(path, 0o600)
        except OSError:
            continue
        limit -= info.st_size
        if is_link:
            os.write(into, os.readlink(os.fsencode(path)))
        else:
            with open(path, "rb", buffering=0) as file:
                _copy(file, into)
        found.append([name, info.st_size, info.st_mode & 0o777, info.st_mtime_ns, is_link])
    return found


def _copy(file: Any, into: int) -> None:
    with private_buffer() as buffer, memoryview(buffer) as view:
        for count in iter(lambda: file.readinto(view), 0):
            os.write(into, view[:count])


def remove(folder: str) -> None:
    clear(folder)
    os.rmdir(folder)


def clear(folder: str) -> None:
    """Empty a tree of any depth and any permissions, by moving what is nested up to the top."""
    pending = [folder]
    for current in pending:
        for entry in list(os.scandir(current)):
            if entry.is_dir(follow_symlinks=False):
                os.chmod(entry.path, 0o700)
                pending.append(os.path.join(folder, os.urandom(8).hex()))
                os.rename(entry.path, pending[-1])
            else:
                os.unlink(entry.path)
    for current in reversed(pending[1:]):
        os.rmdir(current)

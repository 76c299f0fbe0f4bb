"""Who may read a log. A new one is private, and the files beside it get the permissions that it has."""

import os
from contextlib import suppress
from pathlib import Path

from .errors import LogError

PRIVATE = 0o600


def side_file(log: Path, name: str) -> Path:
    return log.with_name(f"{log.name}-{name}")


def wal_size(log: Path) -> int:
    try:
        return side_file(log, "wal").stat().st_size
    except FileNotFoundError:
        return 0


def create_private(path: Path) -> None:
    with suppress(FileExistsError):
        path.touch(PRIVATE, exist_ok=False)


def copy_permissions(log: Path, path: Path) -> None:
    """Ownership too, so that what root or a member of the log's group makes does not lock the owner out."""
    status = log.stat()
    mode = status.st_mode & 0o666
    with suppress(PermissionError, FileNotFoundError):
        path.chmod(mode | (mode & 0o444) >> 2 if path.is_dir() else mode)
        os.chown(path, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)


def may_create_side_files(log: Path) -> bool:
    """A reader's files would be its own, and the log's owner could not write to them."""
    return os.geteuid() in (0, log.stat().st_uid) and os.access(log.parent, os.W_OK)


def remove_foreign_side_files(log: Path) -> None:
    """Stock `sqlite3` leaves them when another user reads a closed log. Needs the write lock."""
    for path in (side_file(log, "shm"), side_file(log, "wal")):
        if path.exists() and not os.access(path, os.W_OK):
            if not wal_size(log):
                with suppress(PermissionError):
                    path.unlink()
            if path.exists():
                raise LogError(
                    f"Cannot write to {log}, since {path.name} belongs to user {path.stat().st_uid}. Ask them to"
                    " make it writable, or copy the log and its -wal file to a folder of your own."
                )

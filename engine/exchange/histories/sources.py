"""Telling what a path holds, by its content."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ....eventlog.schema import APPLICATION_ID
from ...errors import InputError
from ...reports.saving import is_database
from . import shinka
from .jsonl import read_history
from .model import Source
from .openevolve import read_output


def read_source(path: Path) -> Source | None:
    """None stands for an evolog file, which is copied and not read."""
    if path.is_dir():
        return _read_folder(path)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if not path.is_file():
        raise InputError(f"{path} is not a plain file. Save the history, and name that file.")
    if not is_database(path):
        return read_history(path)
    try:
        with closing(shinka.connect_read_only(path)) as connection:
            (application,) = connection.execute("PRAGMA application_id").fetchone()
        return None if application == APPLICATION_ID else shinka.read_database(path)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read: {error}. Copy it again, with its -wal file if it has one.") from error


def _read_folder(folder: Path) -> Source:
    database = next((path for name in shinka.FILE_NAMES if (path := folder / name).is_file()), None)
    if source := read_source(database) if database else read_output(folder):
        return source
    markers = ("checkpoints", *shinka.FILE_NAMES)
    nearby = sorted(
        found.parent for depth in ("*", "*/*") for name in markers for found in folder.glob(f"{depth}/{name}")
    )
    raise InputError(
        f"{folder} has neither the checkpoints of OpenEvolve or SkyDiscover nor a ShinkaEvolve database. "
        + (f"Name one run's folder, such as {nearby[0]}." if nearby else "For a history, name the file itself.")
    )

"""Writing one run out of a log."""

import gzip
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from ....eventlog.listing import list_runs
from ....eventlog.reader import Log, sqlite_errors
from ....eventlog.verify import require_intact
from ....eventlog.writer import Writer
from ...errors import InputError
from ...reports.saving import main_file, replacing
from .copying import copy_run
from .from_log import history_from_log
from .jsonl import history_objects
from .model import RunHistory

SQLITE_ENDINGS = (".db", ".sqlite", ".sqlite3")


def history_of(log: Log, run: str) -> RunHistory:
    require_intact(log, run)
    history = history_from_log(log, run)
    if not history.entries:
        raise InputError(f"No candidate of run '{run}' has a verdict yet, so there is no history to write.")
    return history


def write_history(run: RunHistory, file: BinaryIO | gzip.GzipFile) -> None:
    """In ASCII, so that no control character reaches a terminal, and no reader finds a line end inside a line."""
    file.writelines(json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in history_objects(run))


def save_history(log: Log, run: str, target: Path) -> int:
    """Returns the number of candidates written, as `save_log` does."""
    history = history_of(log, run)
    with replacing(target) as draft, draft.open("wb") as file:
        if target.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                write_history(history, packed)
        else:
            write_history(history, file)
    return len(history.entries)


def save_log(log: Log, run: str, target: Path) -> int:
    """A log of this run alone. It has no WAL, so it is one file, and opens anywhere."""
    from sqlite_utils import Database

    require_intact(log, run)  # The copy gets new hashes, which would hide any damage.
    # The target may be on a network file system, where a writer cannot work.
    with TemporaryDirectory() as folder:
        with Writer(Path(folder) / "run.db") as copy, copy.transaction():
            copy_run(log, run, copy, run)
            candidates = list_runs(copy)[0].candidates
        with sqlite_errors(copy.path), Database(copy.path, execute_plugins=False) as db:
            db.disable_wal()
            db.vacuum()
        with replacing(target) as draft:
            shutil.copyfile(copy.path, draft)
    return candidates


def check_target(log: Log, target: Path, overwrite: bool) -> None:
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file, such as {target / 'run.jsonl'}.")
    if main_file(target) == log.path:
        raise InputError(f"{target} is the log itself. Name another file.")
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a plain file. Leave out -o to write to standard output.")
    if target.with_name(target.name + "-wal").exists():
        raise InputError(f"{target} is a database that is in use. Name another file.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists already. Name another file, or add --force to replace it.")

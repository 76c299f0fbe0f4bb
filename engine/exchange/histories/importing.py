"""Bringing runs into a log. A source is read and checked whole before the log is opened."""

import re
import time
from collections.abc import Callable, Collection
from functools import partial
from itertools import count
from pathlib import Path

import msgspec

from ....eventlog import events as ev
from ....eventlog.errors import LogError
from ....eventlog.listing import list_runs
from ....eventlog.reader import Log
from ....eventlog.texts import text_id
from ....eventlog.verify import verify
from ....eventlog.writer import Writer
from ....words import counted
from ...errors import InputError
from ...loop.replay import catch_up, state_at
from ...loop.snapshots import Snapshots
from ...policies.genes.library import library_of
from .copying import copy_run, holds_all_of
from .from_log import history_from_log
from .jsonl import validate_name
from .model import RunHistory, Source
from .sources import read_source
from .to_events import task_of, timed_events


class ImportedRun(msgspec.Struct, frozen=True):
    run: str
    """Its name in the log."""
    source_run: str
    added: bool
    """False if the log had it already."""
    task: str
    candidates: int
    best_score: float | None


class Imported(msgspec.Struct, frozen=True):
    format: str
    runs: list[ImportedRun]
    notes: list[str]


def import_runs(path: Path, db: Path | None = None, name: str | None = None, task: str | None = None) -> Imported:
    """Add every run at `path` to the log, or none. `name` and `task` replace what the source says."""
    name = None if name is None else validate_name(name, "--name")
    task = None if task is None else validate_name(task, "--task")
    try:
        source = read_source(path)
    except RecursionError:  # Such as from quoting a value that was just shallow enough to parse.
        raise InputError(f"{path} has JSON that is nested too deeply. Nothing was imported.") from None
    if source is None and task:
        raise InputError("The runs of an evolog file keep their own task. Leave out --task.")
    imported = _import_source(source, path, db, name, task) if source else _import_log(path, db, name)
    with Writer(db) as log:
        for run in (each.run for each in imported.runs if each.added):
            catch_up(log, Snapshots(log, run))  # So that a long run opens at once, at any event.
    return imported


def _import_source(source: Source, path: Path, db: Path | None, name: str | None, task: str | None) -> Imported:
    _require_one(name, len(source.runs))
    unnamed = text_id("".join(run.digest() for run in source.runs if not run.header.task))
    for run in source.runs:
        run.name = name or run.name
        run.header = msgspec.structs.replace(run.header, task=task or run.header.task)
    with Writer(db) as log, log.transaction():
        names = _Names(log, [run.name for run in source.runs])
        # Another tool's run is named after its folder, and stays the same run when that is moved.
        known = {} if source.format == "history" or name or task else _by_digest(log)
        imported_runs = []
        for run in source.runs:
            given, is_new = known.get(run.digest()), False
            if given is None:
                given, is_new = names.place(run.name, partial(_is_same, log, run))
            if is_new:
                started = task_of(run, source.format, path.resolve(), unnamed)
                for at, event in timed_events(run, started, log.texts, time.time()):
                    log.append(given, event, at=at)
                log.texts.forget_unwritten()
            imported_runs.append(_imported_run(log, given, run.name, is_new))
    return Imported(source.format, imported_runs, source.notes)


def _import_log(path: Path, db: Path | None, name: str | None) -> Imported:
    with Log(path) as source:
        runs = _validated_runs(source)
        _require_one(name, len(runs))
        with Writer(db) as log, log.transaction():
            names = _Names(log, [name] if name else runs)
            imported_runs, known = [], set(library_of(log).catalog.listings)
            for run in runs:
                given, is_new = names.place(name or run, partial(holds_all_of, log, source=source, run=run))
                if is_new:
                    copy_run(source, run, log, given)
                imported_runs.append(_imported_run(log, given, name or run, is_new))
            genes = [each.gene for each in library_of(log).catalog.in_use() if each.gene not in known]
    note = f"It brought {counted(len(genes), 'gene')}, which your runs will use on a match. See `evolog genes list`."
    return Imported("evolog", imported_runs, [note] if genes else [])


def _validated_runs(source: Log) -> list[str]:
    """Copies get a new hash chain, which would hide any damage that they came with."""
    try:
        if problems := verify(source).problems:
            raise LogError(problems[0])
        for run in (runs := source.run_names()):
            state_at(source, run)
    except (LogError, msgspec.ValidationError) as error:
        raise InputError(f"{source.path} is damaged, so nothing was imported: {error}") from error
    if not runs:
        raise InputError(f"{source.path} holds no run.")
    return runs


def _require_one(name: str | None, runs: int) -> None:
    if name and runs > 1:
        raise InputError(f"--name names one run, and this source has {runs}.")


def _is_same(log: Log, run: RunHistory, name: str) -> bool:
    started = next(log.records(name, until=log.span(name)[0])).event
    assert isinstance(started, ev.RunStarted)
    # A run that came as `a-2` is no copy of `a`, however alike they are.
    could_be = name == run.name or started.task.spec.get("run") == run.name
    return could_be and (ours := history_from_log(log, name)).header == run.header and ours.digest() == run.digest()


def _by_digest(log: Log) -> dict[str, str]:
    return dict(log.rows("SELECT json_extract(data, '$.task.spec.digest'), run FROM events WHERE type = 'run_started'"))


def _imported_run(log: Log, name: str, source_run: str, added: bool) -> ImportedRun:
    (info,) = list_runs(log, name)
    return ImportedRun(name, source_run, added, info.task, info.candidates, info.best_score)


class _Names:
    """Run names for one import. A suffixed name never takes one that another of its runs comes with."""

    def __init__(self, log: Log, coming: Collection[str]) -> None:
        self._present = set(log.run_names())
        self._reserved = self._present | set(coming)
        self._suffixed: dict[str, list[str]] = {}
        for name in log.run_names():
            if found := re.fullmatch(r"(.+)-\d+", name):
                self._suffixed.setdefault(found[1], []).append(name)

    def place(self, wanted: str, is_same: Callable[[str], bool]) -> tuple[str, bool]:
        """The run's name in the log, and whether it is yet to be added."""
        if wanted not in self._present:
            return wanted, True
        if found := next(filter(is_same, (wanted, *self._suffixed.get(wanted, ()))), None):
            return found, False
        name = next(each for number in count(2) if (each := f"{wanted}-{number}") not in self._reserved)
        self._reserved.add(name)
        return name, True

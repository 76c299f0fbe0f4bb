"""`import` and `export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...engine.errors import InputError
from ...eventlog.reader import Log
from .. import text
from . import options
from .output import say, say_json, say_table

if TYPE_CHECKING:
    from ...engine.exchange.histories.importing import Imported

MAX_SHOWN = 20


@click.command("import")
@click.argument("path", type=options.PATH)
@click.option("--name", metavar="NAME", help="The run's name, if the source has one run.")
@click.option("--task", metavar="NAME", help="The task's name. Imported runs with one name are of one task.")
@options.common
def import_(path: Path, name: str | None, task: str | None, db: Path | None, as_json: bool) -> None:
    """Bring in runs that were made elsewhere.

    PATH is a history (JSON Lines, plain or gzipped), an OpenEvolve or SkyDiscover output folder, a ShinkaEvolve
    database or results folder, or an evolog file.
    """
    from ...engine.exchange.histories.importing import import_runs

    imported = import_runs(path, db, name, task)
    if as_json:
        say_json(imported)
    else:
        _say_runs(imported)
    for each in imported.runs:
        if each.added and each.run != each.source_run:
            say(f"A different run is named '{each.source_run}' already, so this one is '{each.run}'.", err=as_json)
    for note in imported.notes:
        say(note, err=as_json)


def _say_runs(imported: "Imported") -> None:
    added = [each for each in imported.runs if each.added]
    known = [each.run for each in imported.runs if not each.added]
    if added:
        rows = [(each.run, each.task, each.candidates, text.score(each.best_score)) for each in added]
        say_table(("run", "task", "candidates", "best"), rows[:MAX_SHOWN])
        if len(rows) > MAX_SHOWN:
            say(f"and {len(rows) - MAX_SHOWN:,} more. `evolog runs` lists them.")
        candidates = text.counted(sum(each.candidates for each in added), "candidate")
        say(f"\nImported {text.counted(len(added), 'run')} with {candidates}.")
    if known:
        which = f"this run as '{known[0]}'" if len(imported.runs) == 1 else f"{len(known):,} of these runs"
        say("Nothing was added. " * (not added) + f"The log has {which} already.")


@click.command()
@options.a_run
@click.option("-o", "--output", "typed", type=click.Path(readable=False), help="Default: a history on standard output.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["history", "sqlite"], case_sensitive=False),
    help="Default: sqlite if PATH ends in .db, .sqlite or .sqlite3.",
)
@click.option("--force", is_flag=True, help="Replace PATH if it exists.")
@options.common
def export(run: str | None, typed: str | None, form: str | None, force: bool, db: Path | None, as_json: bool) -> None:
    """Write a run as a history, or as a stand-alone SQLite file.

    A history is gzipped if PATH ends in .gz. Only the SQLite file has the prompts, the replies and the task.
    """
    from ...engine.exchange.histories import exporting
    from ...engine.exchange.histories.jsonl import history_objects
    from ...engine.reports.saving import destination

    output = destination(typed)
    form = form or ("sqlite" if output and output.suffix.lower() in exporting.SQLITE_ENDINGS else "history")
    if form == "sqlite" and output is None:
        raise InputError("An SQLite file needs a path. Add -o run.db.")
    with Log(db) as log:
        run = log.find_run(run)
        if output is None and as_json:
            say_json(list(history_objects(exporting.history_of(log, run))))
            return
        if output is None:
            exporting.write_history(exporting.history_of(log, run), sys.stdout.buffer)
            return
        exporting.check_target(log, output, force)
        candidates = (exporting.save_log if form == "sqlite" else exporting.save_history)(log, run, output)
    if as_json:
        say_json({"run": run, "path": str(output), "format": form, "candidates": candidates})
    else:
        say(f"Wrote run '{run}', with {text.counted(candidates, 'candidate')}, to {output}.")

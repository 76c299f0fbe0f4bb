"""`best`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError, SetupError
from ...eventlog.reader import Log
from .. import text
from . import options
from .output import say, say_json, say_table

if TYPE_CHECKING:
    from ...engine.state.state import Candidate, State


@click.command()
@options.a_run
@click.option("-o", "--output", type=click.Path(readable=False), help="Write to this file, or into this folder.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="The best K, each under its rank.")
@click.option("--force", is_flag=True, help="Let -o change the task's own files, and write hidden ones.")
@click.option("--patch", is_flag=True, help="Print the change as a diff for `git apply`.")
@click.option("--branch", metavar="NAME", help="Commit the change on a new branch. The work tree stays as it is.")
@click.option("--front", is_flag=True, help="List the candidates that no other beats on every objective.")
@options.common
def best(
    run: str | None,
    output: str | None,
    top: int | None,
    force: bool,
    patch: bool,
    branch: str | None,
    front: bool,
    db: Path | None,
    as_json: bool,
) -> None:
    """Print or save a run's best program.

    -o applies the winner's change to the program's files as they are now, and keeps your later edits.

    --top gives the winner, and then the others by score. Where the task has a selection split, it says which of
    them that split chooses. A test score never chooses.
    """
    from ...engine.loop.replay import replay
    from ...engine.reports import holdout
    from ...engine.reports.saving import destination
    from ...engine.state import objectives

    place, as_change = destination(output), patch or branch is not None
    if as_change and (place or top or front):
        raise InputError("--patch and --branch take no -o, --top or --front. To save a patch, add > FILE.")
    if front and top:
        raise InputError("Give either --front or --top.")
    with Log(db) as log:
        state = replay(log, log.find_run(run)).run
        if as_change:
            from .optimize_result import say_change

            say_change(log, state, patch, branch, as_json)
            return
        if front and not state.settings.objectives:
            raise InputError(
                f"Run '{state.name}' has no objectives. Give them with `evolog resume --objective NAME:min`."
            )
        if not (finalists := objectives.front(state) if front else state.top(top or 1)):
            raise SetupError(f"Run '{state.name}' has no scored candidate. `evolog show` tells why.")
        codeless = next((each for each in finalists if each.code is None), None)
        if codeless and (place or not (top or front or as_json)):
            raise SetupError(
                f"Run '{state.name}' was imported without the code of candidate {codeless.id}, which scored"
                f" {text.score(codeless.score)}. `evolog show` has all that is known of it."
            )
        entries = [_entry(log, state, each) for each in finalists]
        if top and (choice := holdout.selected(log, state, finalists)):
            for entry in entries:
                entry["selected"] = entry["candidate"] == choice.id
        if place:
            saved = _save(state, finalists, place, str(output).endswith("/"), bool(top or front), force)
            entries = [entry | {"files": files} for entry, files in zip(entries, saved, strict=True)]
    if as_json:
        say_json(entries if top or front else entries[0])
    elif front:
        _say_front(entries, [each.metric for each in objectives.objectives_of(state)])
    elif top:
        _say_ranking(entries)
    elif place:
        say(f"Candidate {finalists[0].id}, score {text.score(finalists[0].score)}: {', '.join(entries[0]['files'])}")
    else:
        _say_program(entries[0]["code"])
    if holdout.is_self_reported(state.task):
        say("Scores are self-reported: each program stated its own, and nothing vouches for it.", err=True)


def _entry(log: Log, run: "State", candidate: "Candidate") -> dict[str, Any]:
    from ...engine.reports import holdout

    return {
        "run": run.name,
        "candidate": candidate.id,
        "score": candidate.score,
        "spread": candidate.spread,
        "self_reported": holdout.is_self_reported(run.task),
        "metrics": candidate.metrics,
        "hidden": holdout.held_out(log, run, candidate.id),
        "recheck": run.checks.get(candidate.id),
        "code": run.texts[candidate.code] if candidate.code else None,
    }


def _save(
    run: "State", finalists: list["Candidate"], place: Path, as_folder: bool, by_rank: bool, force: bool
) -> list[list[str]]:
    from ...engine.reports.saving import save_program

    if by_rank and place.is_file():
        raise InputError(f"{place} is a file, and several programs need a folder.")
    saved = []
    for rank, candidate in enumerate(finalists, 1):
        target = place / f"{rank}-candidate-{candidate.id}" if by_rank else place
        paths = save_program(run, candidate, target, by_rank or as_folder, force, partial(say, err=True))
        saved.append([str(path) for path in paths])
    return saved


def _say_front(entries: list[dict[str, Any]], metrics: list[str]) -> None:
    metrics, files = [name for name in metrics if name in entries[0]["metrics"]], "files" in entries[0]
    rows = [
        (
            *(each["candidate"], text.score(each["score"]), *(text.score(each["metrics"][name]) for name in metrics)),
            *["\n".join(each.get("files", ()))] * files,
        )
        for each in entries
    ]
    say_table(("candidate", "score", *metrics, *["files"] * files), rows)


def _say_ranking(entries: list[dict[str, Any]]) -> None:
    """The programs first, so that the table stays on the screen."""
    from ...engine.reports.holdout import SELECTION, TEST

    is_saved = "files" in entries[0]
    for rank, each in enumerate(entries, 1):
        if each["code"] is not None and not is_saved:
            say(f"--- {rank}. candidate {each['candidate']}, score {text.score(each['score'])} ---")
            _say_program(each["code"].removesuffix("\n") + "\n\n")
    splits = [split for split in (SELECTION, TEST) if any(split in each["hidden"] for each in entries)]
    rows = [
        (
            *(rank, each["candidate"], text.score(each["score"])),
            *(text.score(each["hidden"].get(split)) for split in splits),
            *["\n".join(each.get("files", ()))] * is_saved,
        )
        for rank, each in enumerate(entries, 1)
    ]
    say_table(("rank", "candidate", "validation" if splits else "score", *splits, *["files"] * is_saved), rows)
    for rank, each in enumerate(entries, 1):
        if each.get("selected"):
            say(f"\nThe selection split chooses candidate {each['candidate']}, rank {rank}.")
    if splits == [TEST]:
        say("\nThere is no selection split, so take rank 1. A test score that has chosen is no longer a fair estimate.")


def _say_program(code: str) -> None:
    """Into a file or a pipe it goes byte for byte, since it is meant to be run."""
    if sys.stdout.isatty():
        say(code.removesuffix("\n"))
    else:
        click.echo(code.encode(), nl=False)

"""`replay` and `verify`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from ...eventlog.reader import END, Log
from ..text import counted
from . import options
from .output import say, say_json

if TYPE_CHECKING:
    from ...engine.reports.audit import Check

MAX_SHOWN = 20


@click.command()
@options.a_run
@click.option("--at", type=click.IntRange(0, END), metavar="SEQ", help="The last event to replay.")
@click.option("--check", is_flag=True, help="Derive every decision and prompt again, and fail if one differs.")
@click.option("--search", multiple=True, metavar="FILE", help="Your own search method, if the check needs it.")
@options.common
def replay(
    run: str | None, at: int | None, check: bool, search: tuple[str, ...], db: Path | None, as_json: bool
) -> None:
    """Show a run as of any event. It calls no model and no sandbox."""
    from ...engine.loop.replay import replay as replay_run
    from ...engine.reports import audit
    from ...engine.reports.summary import summarise
    from ...eventlog.listing import status_of
    from .summary import say_summary

    with Log(db) as log:
        run, until = log.find_run(run), END if at is None else at
        status = status_of(log, run) if until >= log.span(run)[1] else None
        if not check:
            say_summary(replay_run(log, run, until, hashes=False).run, as_json, status)
            return
        result = audit.check(log, run, until, audit.plugins_of(log, run, search))
        difference = _difference(result)
        if as_json:
            checked = {"ok": not difference, "decisions": result.decisions, "difference": difference}
            checked["other_versions"] = dict(result.other_versions)
            say_json(msgspec.structs.asdict(summarise(result.fold.run, status)) | checked)
        elif difference is None:
            say_summary(result.fold.run, False, status)
            say(f"\n{_verdict(result)}")
        if difference:
            say(f"Event {difference['seq']} is not what this evolog derives:\n{difference['diff']}", err=True)
            raise click.exceptions.Exit(1)


def _verdict(result: "Check") -> str:
    if result.fold.run.task.format == "imported":
        return "Its events fit together. It was imported, so it has no decisions of evolog's to derive."
    if not result.other_versions:
        return f"All {result.decisions:,} decisions follow from the events before them."
    others = (
        f"evolog {version} made {counted(count, 'decision')}, which only that version can derive again."
        for version, count in result.other_versions.items()
    )
    ours = f" The {result.decisions:,} of this version follow from the events before them." * bool(result.decisions)
    return f"Its events fit together. {' '.join(others)}{ours}"


def _difference(result: "Check") -> dict[str, object] | None:
    if result.difference is None:
        return None
    record = result.difference.recorded
    return {"seq": record.seq, "type": record.event.type, "diff": result.difference.explain(result.fold.run)}


@click.command()
@options.common
def verify(db: Path | None, as_json: bool) -> None:
    """Check the log's hash chain and stored texts."""
    from ...eventlog.verify import verify as verify_log

    with Log(db) as log:
        found = verify_log(log)
    if as_json:
        say_json({"ok": not found.problems} | vars(found))
    elif found.problems:
        say("\n".join(found.problems[:MAX_SHOWN]))
        say(f"The log has been changed or damaged in {counted(len(found.problems), 'place')}.")
    else:
        contents = f"{counted(found.events, 'event')} and {counted(found.texts, 'text')}"
        say(f"Intact: {contents}. The chain ends in {found.head}.")
    raise click.exceptions.Exit(1 if found.problems else 0)

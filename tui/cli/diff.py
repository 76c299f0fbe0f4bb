"""`diff`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...eventlog.reader import Log
from .. import text
from . import completion, options
from .output import say, say_json, say_table

if TYPE_CHECKING:
    from ...engine.reports.differences import CandidateDiff, RunDiff

MAX_LINES = 40
_OTHER_TASK = "Their tasks differ, so their scores do not compare."


@click.command()
@click.argument("one", metavar="A", shell_complete=completion.runs)
@click.argument("other", metavar="B", shell_complete=completion.runs)
@options.common
def diff(one: str, other: str, db: Path | None, as_json: bool) -> None:
    """Show why two runs differ, or how two candidates do.

    Write a candidate as RUN:N, or as N if it is of the latest run.
    """
    from ...engine.reports import differences

    with Log(db) as log:
        found = differences.diff(log, one, other)
    if as_json:
        say_json(found)
    elif isinstance(found, differences.RunDiff):
        _say_runs(found)
    else:
        _say_candidates(found)


def _say_candidates(found: "CandidateDiff") -> None:
    rows = [
        (f"{each.run}:{each.candidate}", text.score(each.score), text.one_line(each.plan, 100))
        for each in found.candidates
    ]
    say_table(("candidate", "score", "plan"), rows)
    if not found.same_task:
        say(_OTHER_TASK)
    say(f"\n{found.diff or 'The programs are the same.'}")


def _say_runs(found: "RunDiff") -> None:
    if found.settings:
        say_table(("setting", *found.runs), [(key, *map(_setting, pair)) for key, pair in found.settings.items()])
    else:
        say("No recorded setting differs.")
    if divergence := found.divergence:
        events = " and ".join(f"{seq} of {run}" for seq, run in zip(divergence.seq, found.runs, strict=True) if seq)
        candidate = "" if divergence.candidate is None else f" (candidate {divergence.candidate})"
        say(f"\nThey part at event {events}{candidate}: {divergence.cause}.")
        lines = divergence.diff.splitlines()
        for line in (*lines[:MAX_LINES], *["… --json has the rest."] * (len(lines) > MAX_LINES)):
            say(f"  {line}")
    else:
        say("\nThey took the same course.")
    say()
    if not found.same_task:
        say(_OTHER_TASK)
    rows = [
        (
            text.dollars(each.amount) if each.unit == "dollars" else text.counted(int(each.amount), each.unit[:-1]),
            *map(text.score, each.best_scores),
            each.better or "neither" * found.same_task,
        )
        for each in found.equal_cost
    ]
    say_table(("best after", *found.runs, "ahead"), rows)
    if any(each.better for each in found.equal_cost):
        say("\nOne run of each cannot tell a better setting from luck. `evolog compare` weighs repeated runs.")


def _setting(value: object) -> str:
    return text.one_line(", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value), 60)

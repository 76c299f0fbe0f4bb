"""`blame`."""

from collections import Counter
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from ...engine.reports import blame as report
from ...eventlog.reader import Log
from .. import text
from . import options
from .output import say, say_json, say_table

if TYPE_CHECKING:
    from ...engine.runs.ablation import Ablation, Change


@click.command()
@options.a_run
@click.argument("candidate", required=False, type=int)
@click.option("--ablate", is_flag=True, help="Undo each change in turn, in the sandbox, to see if the score needs it.")
@options.host_options
@options.common
def blame(run: str | None, candidate: int | None, ablate: bool, db: Path | None, as_json: bool, **flags: Any) -> None:
    """Show which step wrote each line of the best program."""
    if not ablate and any(flags.values()):
        raise InputError("The options for the sandbox go with --ablate.")
    with Log(db) as log:
        if run and run.isdecimal() and candidate is None and not log.has_run(run):
            candidate, run = int(run), None
        if not ablate:
            lines = report.blame(log, run, candidate)
            (say_json if as_json else _say_lines)(lines)
            return
        import asyncio

        from ...engine.runs import ablation

        found = asyncio.run(ablation.ablate(log, run, candidate, options.overrides(flags), partial(say, err=True)))
        (say_json if as_json else _say_ablation)(found)


def _say_lines(lines: list[report.BlameLine]) -> None:
    for name, own in groupby(lines, lambda line: line.file):
        header = ("candidate", "gain", "line", name)
        say_table(header, [(line.candidate, _signed(line.gain), line.line, line.text) for line in own])
        say()
    counts, steps = Counter(line.candidate for line in lines), {line.candidate: line for line in lines}
    rows = [
        (number, counts[number], _signed(step.gain), "yes" * step.new_best, step.model, text.one_line(step.plan, 100))
        for number, step in sorted(steps.items())
    ]
    say_table(("candidate", "lines", "gain", "new best", "model", "plan"), rows)


def _say_ablation(found: "Ablation") -> None:
    mean = f", as a mean of {found.repeats} evaluations" * (found.repeats > 1)
    say(f"Candidate {found.candidate} scores {text.score(found.score)} now{mean}.\n")
    if not found.changes:
        say("It has no change from the initial program.")
        return
    rows = [
        (each.candidate, each.lines, _signed(each.gain), _without(each), each.verdict, text.one_line(each.plan, 80))
        for each in found.changes
    ]
    say_table(("candidate", "lines", "gained", "without it", "verdict", "plan"), rows)
    if any(each.verdict == "entangled" for each in found.changes):
        say("\nAn entangled change was partly rewritten by later ones, and cannot be undone alone.")
    if sum(each.verdict in ("not needed", "harmful") for each in found.changes) > 1:
        say("\nEach change was undone alone. Two that are not needed may still stand in for each other.")


def _without(change: "Change") -> str:
    result = change.status or "" if change.score is None else text.score(change.score)
    return result + " (partly undone)" * change.partly


def _signed(gain: float | None) -> str:
    return "" if gain is None else f"{gain:+.4g}"

"""`costs`."""

from pathlib import Path

import click

from ...engine.reports import costs as report
from ...eventlog.reader import Log
from .. import text
from . import options
from .output import evenly_spaced, say, say_fields, say_json, say_table

CURVE_POINTS = 10


@click.command()
@options.a_run
@options.common
def costs(run: str | None, db: Path | None, as_json: bool) -> None:
    """Show where a run's money went."""
    with Log(db) as log:
        found = report.costs(log, run)
    if as_json:
        say_json(found)
    elif not found.spending:
        say(f"Run '{found.run}' has no model call, so it has cost nothing that the log knows of.")
    else:
        _say_totals(found)
        for heading in ("model", "purpose", "outcome"):
            say()
            _say_groups(found, heading)
        if found.curve and found.curve[-1].cost:
            say()
            _say_curve(found.curve)


def _say_totals(found: report.Costs) -> None:
    whole = report.added(found.spending)
    calls, unpriced = whole.calls, whole.unpriced_calls
    total = text.dollars(found.known_cost + found.estimated_cost, unpriced)
    since = "" if found.since_last_gain is None else f"{text.dollars(found.since_last_gain)} in "
    say_fields([
        ("Run", found.run),
        ("Total", f"{total} in {text.counted(calls, 'call')}"),
        ("No price", text.counted(unpriced, "call") if unpriced else None),
        ("No bill", f"{text.dollars(found.estimated_cost)} is an estimate" if found.estimated_cost else None),
        ("Inherited", f"{text.dollars(found.inherited)} is from before the fork" if found.inherited else None),
        ("Cached", None if found.cached_share is None else f"{found.cached_share:.0%} of the input tokens"),
        ("Since the last gain", since + text.counted(found.calls_since_last_gain, "call")),
    ])  # fmt: skip


def _say_groups(found: report.Costs, heading: str) -> None:
    rows = []
    for name, group in report.grouped(found.spending, heading).items():
        counts = group.calls, group.input_tokens, group.output_tokens
        share = f"{group.cost / found.total:.0%}" if found.total else ""
        cells = ("unknown" if count is None else f"{count:,}" for count in counts)
        rows.append((text.one_line(name, 50), text.dollars(group.cost, group.unpriced_calls), share, *cells))
    say_table((heading, "cost", "share", "calls", "tokens in", "tokens out"), rows)


def _say_curve(curve: list[report.Point]) -> None:
    points = evenly_spaced(curve, CURVE_POINTS)
    rows = [(text.dollars(each.cost), text.score(each.best_score), each.candidate) for each in points]
    say_table(("after", "best score", "candidate"), rows)

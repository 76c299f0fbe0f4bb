"""`evolog compare`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any, Literal

import click
from msgspec.structs import astuple

from ...engine.errors import InputError, unknown
from ...eventlog.reader import Log
from . import options
from .output import say, say_json, say_table

if TYPE_CHECKING:
    from ...analysis.arms import Group
    from ...analysis.comparison import Comparison

_DOLLARS = click.FloatRange(0, 1e12, min_open=True)
rank_by = click.option(
    "--rank-by",
    type=click.Choice(["candidates", "cost", "area"], case_sensitive=False),
    help="The best score at equal candidates (the default) or at equal cost, or the area under it against dollars.",
)
selection = options.all_of(
    click.argument("names", nargs=-1, metavar="[STUDY or RUN]..."),
    rank_by,
    click.option(
        "--budget", type=click.IntRange(1), metavar="N", help="Count only the first N candidates of each run."
    ),
    click.option("--cost", type=_DOLLARS, metavar="DOLLARS", help="Count only the first so many dollars of each run."),
    click.option("--against", metavar="NAME", help="The method, generator, allocator or gene mode to compare with."),
)


@click.command()
@selection
@options.common
def compare(db: Path | None, as_json: bool, **selected: Any) -> None:
    """Statistics between configurations (default: of all runs).

    A name may be a pattern, such as 'greedy-*'.
    """

    with Log(db) as log:
        _, comparison = compared(log, **selected)
    say_json(comparison) if as_json else say_comparison(comparison)


def compared(
    log: Log,
    names: Sequence[str],
    rank_by: Literal["candidates", "cost", "area"] | None = None,
    budget: int | None = None,
    cost: float | None = None,
    against: str | None = None,
) -> tuple[list["Group"], "Comparison"]:

    from ...analysis.arms import arrange
    from ...analysis.comparison import compare_groups
    from ...analysis.measures import Measure
    from ...engine.experiments.traces import read_trace

    by = rank_by or ("candidates" if cost is None else "cost")
    if (cost if by == "candidates" else budget) is not None:
        raise InputError("--budget goes with --rank-by candidates, and --cost with --rank-by cost or area.")
    traces = [read_trace(log, run) for run in _selected(log, names)]
    if by != "candidates" and not any(trace.priced and trace.cost for trace in traces):
        raise InputError("None of these runs has a known cost above 0. Leave out --rank-by and --cost.")
    groups, notes = arrange(traces, Measure(by, budget if by == "candidates" else cost))
    levels = {level for group in groups for setup in group.arms for level in astuple(setup) if level}
    if against is not None and against not in levels:
        raise unknown("method, generator, allocator or gene mode", against, levels)
    return groups, compare_groups(groups, notes, against)


def say_comparison(comparison: "Comparison") -> None:

    from ...analysis.tables import LEGEND, standings_table, verdict_tables

    for table in (*map(standings_table, comparison.tasks), *verdict_tables(comparison)):
        say(table.title)
        if table.rows:
            say_table(table.columns, table.rows)
        for remark in table.remarks:
            say(remark)
        say()
    for note in comparison.notes:
        say(f"Note: {note}")
    if comparison.comparisons:
        say(fill(LEGEND, 100))


def _selected(log: Log, names: Sequence[str]) -> list[str]:

    from ...analysis.studies import read_studies

    log.find_run()
    runs, studies, chosen = log.run_names(), read_studies(log), []
    for name in names:
        if name in studies:
            begun = set(runs)
            chosen += [run for run in studies[name].all_runs() if run in begun]
        elif found := [name] if name in runs else [run for run in runs if fnmatchcase(run, name)]:
            chosen += found
        else:
            raise unknown("study or run", name, [*studies, *runs])
    return list(dict.fromkeys(chosen)) if names else runs

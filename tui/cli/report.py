"""`evolog report`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from ...engine.errors import InputError, SetupError
from ...eventlog.reader import Log
from . import options
from .compare import compared, selection
from .output import say, say_json


@click.command()
@selection
@click.option("-o", "--output", type=options.PATH, default="report.html", metavar="PATH", help="Default: report.html.")
@options.common
def report(names: tuple[str, ...], output: Path, db: Path | None, as_json: bool, **selected: Any) -> None:
    """Write one HTML file with the comparison and its plots (default: of all runs)."""

    if find_spec("matplotlib") is None:
        raise SetupError("`report` draws with matplotlib. Install evolog's `report` extra, or: pip install matplotlib")
    from ...analysis.report import is_report, render
    from ...engine.experiments.studies.plot_data import fronts, held_out_curves

    output = output / "report.html" if output.is_dir() else output
    if output.is_file() and output.stat().st_size and not is_report(output):
        raise InputError(f"{output} exists and is not a report, so it is left alone. Name another file with -o.")
    with Log(db) as log:
        groups, comparison = compared(log, names, **selected)
        page = render(
            ", ".join(names) or log.path.name, groups, comparison, held_out_curves(log, groups), fronts(log, groups)
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(page, encoding="utf-8")
    runs = sum(len(group.traces) for group in groups)
    say_json({"report": str(output), "runs": runs, "notes": comparison.notes}) if as_json else say(f"Wrote {output}.")

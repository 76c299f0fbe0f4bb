"""`evolog backtest`."""

import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from ...eventlog.reader import Log
from ..text import counted, dollars
from . import options
from .output import say, say_json, say_table


@click.command()
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--allocator", default="adaptive", metavar="NAME", help="full, cascade, adaptive (the default) or agent.")
@click.option("--model", "guide", metavar="NAME", help="The model that `agent` asks. Its calls are really made.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server for that model.")
@click.option("--seed", metavar="N", help="For the allocator's draws. Default: 0.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="An allocator's setting. Repeatable.")
@click.option("--each", is_flag=True, help="Print a line for each run as well.")
@options.common
def backtest(runs: tuple[str, ...], db: Path | None, as_json: bool, each: bool, **flags: Any) -> None:
    """What an allocator would have saved and missed on recorded runs (default: all)."""

    from ...engine.experiments.backtest import Totals, backtests, settings_for

    settings = settings_for(options.overrides(flags))
    with Log(db) as log:
        log.find_run()
        names = list(dict.fromkeys(map(log.find_run, runs) if runs else log.run_names()))
    done, hidden = backtests(log.path, names, settings), not sys.stderr.isatty()
    with click.progressbar(done, len(names), "Runs", hidden, show_pos=True, file=sys.stderr) as bar:
        results = dict(zip(names, bar, strict=True))
    total = sum(results.values(), Totals())
    if as_json:
        by_run = [{"run": name} | msgspec.structs.asdict(totals) for name, totals in results.items()]
        say_json({"allocator": settings.allocator} | msgspec.structs.asdict(total) | {"runs": by_run})
        return
    rows = [*(results.items() if each else ()), (f"{settings.allocator} on {counted(len(results), 'run')}", total)]
    say_table(
        ("", "case evaluations", "full evaluations", "new bests found"),
        (
            (
                name,
                _share(row.cases_used, row.cases_total),
                _share(row.full_evaluations, row.candidates),
                _share(row.new_bests_found, row.new_bests),
            )
            for name, row in rows
        ),
    )
    say(f"\nThe best score was found in {total.final_bests_found:,} of {counted(len(results), 'run')}.")
    if total.model_calls:
        cost = f", {dollars(total.cost)}" if total.cost else ""
        say(f"{counted(total.model_calls, 'model call')}: {total.input_tokens + total.output_tokens:,} tokens{cost}.")
    if total.unobserved:
        say(f"Left out {counted(total.unobserved, 'candidate')} that the recorded runs did not evaluate in full.")
    if total.caseless:
        say(f"No partial evaluation was offered for {counted(total.caseless, 'candidate')} with no case scores.")
    say("A backtest cannot show the score that a search would have reached: other choices breed other children.")


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")

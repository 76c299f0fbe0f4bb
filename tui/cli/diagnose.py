"""`evolog diagnose`."""

import sys
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ...engine.errors import InputError
from ...eventlog.reader import Log
from .. import text
from . import options
from .background import in_background, say_if_possible
from .output import say, say_fields, say_json, say_table
from .signals import on_interrupt, outlive_terminal

if TYPE_CHECKING:
    from ...engine.experiments.diagnosis.case import Case
    from ...engine.experiments.diagnosis.design import Design
    from ...engine.experiments.diagnosis.probe import Probe
    from ...engine.experiments.diagnosis.report import Diagnosis

MAX_ROWS = 8
_WIDTH = 100
_ENDINGS = {
    "decided": "The probe has a firm answer.",
    "inconclusive": "The probe has tried what it could, and the answer stays provisional.",
    "budget": "The probe's budget has no room for another run. To go on, raise --budget, which is a total.",
    "max_cost": "The probe has used its dollars. To go on, raise --max-cost, which is a total.",
    "stopped": "The probe was stopped. Run it again to go on where it was.",
}


@click.command()
@options.a_run
@click.option("--next", "horizon", type=click.IntRange(1, 10**9), metavar="N", help="Forecast the next N candidates.")
@click.option("--probe", is_flag=True, help="Run the experiments that would decide. The options below are for it.")
@click.option("--model", "models", multiple=True, metavar="NAME", help="Another generator to try. Repeatable.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server for those models.")
@click.option("--search", "methods", multiple=True, metavar="NAME", help="Another method to try. Repeatable.")
@click.option("--budget", metavar="N", help="Candidates, over all probes of the run.")
@click.option("--max-cost", metavar="DOLLARS", help="Dollars, over all probes of the run.")
@click.option("--workers", metavar="N", help="Evaluations in flight. Default: as in the run.")
@options.host_options
@click.option("--yes", is_flag=True, help="Do not ask before calling models.")
@click.option("--detach", is_flag=True, help="Leave the probe running in the background.")
@options.common
def diagnose(
    run: str | None,
    horizon: int | None,
    probe: bool,
    methods: tuple[str, ...],
    yes: bool,
    detach: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """What limits a run, its chance of a further gain, and what to do next."""

    from ...engine.experiments.diagnosis import report
    from ...engine.experiments.diagnosis.case import Case, subject

    given = options.overrides(flags)
    if not probe and (given or methods or detach):
        raise InputError("Those options are for the probe. Add --probe, or leave them out.")
    extra = {}
    if probe:
        with Log(db) as log:
            run = subject(log, run)
            design = _confirm_design(Case.read(log, run), given, methods, ask=not yes and not as_json, err=as_json)
        probing = partial(_execute, db, run, design, as_json)
        extra["probe"] = in_background(probing, dict[str, Any]) if detach else probing()
    if detach and not as_json:
        say("The probe runs in the background. `evolog diagnose` shows what it has found, and `evolog stop` ends it.")
        return
    with Log(db) as log:
        diagnosis = report.diagnose(Case.read(log, subject(log, run)), horizon)
    say_json(msgspec.structs.asdict(diagnosis) | extra) if as_json else _say_diagnosis(diagnosis)


def _confirm_design(case: "Case", given: dict[str, Any], methods: tuple[str, ...], ask: bool, err: bool) -> "Design":
    import asyncio

    from ...engine.experiments.diagnosis.design import design
    from ...engine.experiments.diagnosis.probe import only_probe
    from ..diagnosis import describe_budget

    with only_probe(case.log, case.run.run):
        designed = asyncio.run(design(case, given, methods))
    for line in describe_budget(case, designed):
        say(line, err=err)
    if ask and designed.calls_models and sys.stdin.isatty() and not click.confirm("Start it?", default=True):
        raise click.exceptions.Exit
    return designed


def _execute(
    db: Path | None, run: str, design: "Design", err: bool, started: Callable[[dict[str, Any]], None] = lambda _: None
) -> dict[str, Any]:
    import asyncio

    from ...engine.experiments.diagnosis.case import Case
    from ...engine.experiments.diagnosis.probe import Probe, only_probe

    async def run_probe(probe: Probe) -> str:
        task = asyncio.current_task()
        assert task
        on_interrupt(probe.interrupt, task.cancel)
        started(_probe_summary(probe, "running"))
        return await probe.run()

    outlive_terminal()
    with Log(db) as log, only_probe(log, run):
        probe = Probe(Case.read(log, run), design, partial(say_if_possible, err=err))
        try:
            outcome = asyncio.run(run_probe(probe))
        except asyncio.CancelledError:
            say("Interrupted. The same command goes on where the probe was.", err=True)
            raise click.exceptions.Exit(130) from None
        probe.tell(f"{_ENDINGS[outcome]} Candidates used: {probe.case.probed:,}.\n")
        return _probe_summary(probe, outcome)


def _probe_summary(probe: "Probe", outcome: str) -> dict[str, Any]:
    return {
        "outcome": outcome,
        "budget": probe.design.candidates,
        "max_cost": probe.design.dollars,
        "candidates": probe.case.probed,
        "cost": None if probe.design.dollars is None else probe.spent,
        "runs": [each.run for each in probe.case.probes],
    }


def _say_diagnosis(diagnosis: "Diagnosis") -> None:
    from .. import diagnosis as shown

    evidence = diagnosis.evidence
    say(f"{diagnosis.run}: {shown.headline(diagnosis)}")
    say(textwrap.fill(diagnosis.summary, _WIDTH))
    if diagnosis.forecast:
        say(textwrap.fill(shown.forecast_sentence(diagnosis.forecast), _WIDTH))
    say()
    say_fields((topic, textwrap.fill(words, _WIDTH - 15)) for topic, words in diagnosis.findings.items())
    own = [each for each in evidence.landscapes if each.generator in evidence.configuration.models]
    generators = [*own, *(each for each in evidence.landscapes if each not in own)]
    tables = (
        (shown.RIVAL_COLUMNS, [shown.rival_row(each) for each in evidence.contrasts]),
        (shown.GENERATOR_COLUMNS, [shown.generator_row(each) for each in generators]),
        *((shown.band_columns(each), [shown.band_row(band) for band in each.bands]) for each in own),
    )
    for columns, rows in tables:
        if rows:
            say()
            say_table(columns, rows[:MAX_ROWS])
        if len(rows) > MAX_ROWS:
            say(f"--json lists {text.counted(len(rows) - MAX_ROWS, 'more row')}.")
    say(f"\nNext: {diagnosis.next_step}")  # Unwrapped, since it may hold a command.
    say(f"  {diagnosis.advice}")

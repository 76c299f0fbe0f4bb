"""The `genes` commands that call a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from ...eventlog.reader import Log, resolved
from .. import text
from . import options
from .output import say, say_json, say_table

if TYPE_CHECKING:
    from ...engine.experiments.gene_trial import Comparison, Plan

_model = click.option("--model", "models", multiple=True, metavar="NAME", help="PROVIDER/NAME or command:…")
_base_url = click.option("--base-url", metavar="URL", help="An OpenAI-compatible server for the model.")
_max_cost = click.option("--max-cost", metavar="DOLLARS", help="Spend no more than this in all.")


@click.command()
@click.argument("source", required=False, metavar="[RUN | DOCUMENT]")
@_model
@_base_url
@_max_cost
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A model's setting. Repeatable.")
@options.common
def distill(source: str | None, db: Path | None, as_json: bool, **flags: Any) -> None:
    """Have a model write a gene from a run (default: the latest), or from a SKILL.md or other document.

    It takes one call, or up to three if an answer cannot be used. For a run, the model is by default the run's own.
    """
    import asyncio

    from ...engine.experiments.distill import from_document, from_run

    given = options.overrides(flags)
    if source is not None and _is_document(source, db):
        distilled = asyncio.run(from_document(Path(source), given, db))
    else:
        distilled = asyncio.run(from_run(source, given, db))
    if as_json:
        say_json(distilled)
        return
    for note in distilled.notes:
        say(note)
    say(f"{distilled.text}\n\n{_bill(distilled.model_calls, distilled.cost)}")
    if distilled.new:
        say(f"Added {distilled.gene}. Runs will use it where it matches, though it is not validated.")
        say(f"To test it: evolog genes trial {distilled.gene} TASK --model NAME")
    else:
        say(f"The library has this gene already, as {distilled.gene}.")


def _is_document(source: str, db: Path | None) -> bool:
    """A run's name goes first, and `./NAME` is always a file."""

    if resolved(db).exists():
        with Log(db) as log:
            if source in log.run_names():
                return False
    if not Path(source).exists() and (Path(source).suffix or "/" in source):
        raise InputError(f"There is no run and no file '{source}'.")
    return Path(source).exists()


@click.command()
@click.argument("gene")
@click.argument("tasks", nargs=-1, required=True, metavar="TASK...")
@_model
@_base_url
@click.option("--rounds", type=click.IntRange(1, 10_000), default=10, help="Per task and condition. Default: 10.")
@click.option(
    "--condition",
    "wanted",
    multiple=True,
    metavar="NAME",
    help="gene, warnings, prose or document, to compare with none. Repeatable. Default: all.",
)
@click.option("--document", type=options.PATH, metavar="FILE", help="Default: the one that the gene came from.")
@click.option("--dry-run", is_flag=True, help="Say what it would cost, and stop.")
@_max_cost
@click.option("--workers", metavar="N", help="Evaluations and model calls in flight. Default: one a core.")
@click.option("--seed", metavar="N", help="Default: a random one, which is recorded.")
@options.host_options
@options.common
def trial(
    gene: str,
    tasks: tuple[str, ...],
    rounds: int,
    wanted: tuple[str, ...],
    document: Path | None,
    dry_run: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Compare no guidance, a gene, its warnings alone, its content as prose and a full document.

    Each TASK gets a run, in which each round asks for one child of the initial program under each condition.
    """
    from ...engine.config import configure
    from ...engine.experiments import gene_trial
    from ...engine.experiments.distill import read_document
    from ...engine.policies.genes.library import library_of

    given = options.overrides(flags)
    with Log(db) as log:
        name = library_of(log).find(gene)
        texts, notes = gene_trial.conditions_for(log, name, wanted, read_document(document) if document else "")
    plan = gene_trial.Plan(name, texts, [configure.load(each, None, None, given) for each in tasks], rounds, given)
    forecast = gene_trial.forecast(plan)
    price = "an unknown price" if forecast.cost is None else text.dollars(forecast.cost)
    for note in notes:
        say(f"Note: {note}", err=as_json)
    say(
        f"{text.counted(len(tasks), 'task')} x {text.counted(rounds, 'round')} x {len(texts)} conditions:"
        f" {forecast.model_calls:,} model calls and as many evaluations. That is roughly {forecast.input_tokens:,}"
        f" tokens in and {forecast.output_tokens:,} out, at {price}, and more if the model reasons.",
        err=as_json,
    )
    if not dry_run:
        _execute(plan, db, as_json)
    elif as_json:
        say_json(forecast)


def _execute(plan: "Plan", db: Path | None, as_json: bool) -> None:
    from ...engine.experiments import gene_trial
    from .foreground import run_engine
    from .next_steps import EXIT
    from .progress import Progress

    runs = []
    for task in plan.tasks:
        run = run_engine(
            gene_trial.launching(plan, task, db),
            lambda engine: say(f"Run {engine.fold.run.name}", err=as_json),
            Progress(err=as_json),
        )
        runs.append(run.name)
        if run.status != "finished" or run.usage.proposed < plan.budget:
            say(f"Run {run.name} ended early. {run.reason}", err=True)
        if run.status != "finished":
            break
    comparison = gene_trial.conclude(plan, runs, db)
    if as_json:
        say_json(comparison)
    else:
        _say_comparison(comparison)
    raise click.exceptions.Exit(EXIT.get(run.status, 0))


def _say_comparison(comparison: "Comparison") -> None:
    from ...engine.policies.genes.evidence import points

    say()
    say_table(
        ("condition", "valid", "pass rate", "against none"),
        [
            (
                row.condition,
                f"{row.valid} of {row.candidates}",
                rate and f"{rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%})",
                row.change and points(row.change),
            )
            for row, rate in ((row, row.pass_rate) for row in comparison.conditions)
        ],
    )
    say("\nIntervals are 95%. The checkpoints: a new program, it runs, it is valid, it beats the initial one.")
    say(f"{comparison.verdict} The gene is {comparison.standing}.".strip())
    say(_bill(comparison.model_calls, comparison.cost))


def _bill(calls: int, cost: float | None) -> str:
    return f"{text.counted(calls, 'model call')}, cost {text.dollars(cost or 0, cost is None)}."

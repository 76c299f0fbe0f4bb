"""`evolog study`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...engine.errors import InputError
from ...engine.reports.shell_commands import command
from ...eventlog.events import StudyExtended
from ...eventlog.reader import Log
from .. import text
from . import options
from .background import in_background, say_if_possible
from .compare import compared, rank_by, say_comparison
from .output import say, say_fields, say_json
from .signals import on_interrupt, outlive_terminal
from .watching import wants_screen

if TYPE_CHECKING:
    from ...analysis.studies import Study
    from ...engine.experiments.studies.estimate import Estimate
    from ...engine.experiments.studies.planning import Plan
    from ...engine.state.state import State

_COUNT = click.IntRange(1, 100_000)


@click.command()
@click.argument("tasks", nargs=-1, metavar="TASK...")
@click.option("--model", "models", multiple=True, metavar="NAME", help="A generator. Repeatable.")
@click.option("--mix", is_flag=True, help="Add the mixture of all the models as one more generator.")
@click.option("--search", "searches", multiple=True, metavar="NAME", help="A search method. Repeatable.")
@click.option("--allocator", "allocators", multiple=True, metavar="NAME", help="An allocator. Repeatable.")
@click.option("--genes", multiple=True, metavar="MODE", help="off, use or evolve. Repeatable.")
@click.option("--baseline/--no-baseline", default=True, help="Add independent sampling for each generator (default).")
@click.option("--repeats", type=_COUNT, metavar="N", help="Runs of each configuration. Default: 5.")
@click.option("--max-repeats", type=_COUNT, metavar="N", help="The most, where basins call for more. Default: 15.")
@click.option("--budget", metavar="N", help="Candidates in each run. Default: 100.")
@click.option("--max-evals", metavar="N", help="Full evaluations in each run.")
@click.option("--max-time", metavar="TIME", help="For each run, such as 90s, 30m or 2h.")
@click.option("--target", metavar="SCORE", help="Stop a run at this score.")
@click.option("--max-cost", metavar="DOLLARS", help="For the whole study. Each run gets an equal share.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server for the models.")
@click.option("--guide", metavar="NAME", help="The model for guidance and reflection. Default: each run's first.")
@click.option("--workers", metavar="N", help="Evaluations in flight, over all runs. Default: one a core.")
@click.option("--model-calls", metavar="N", help="Model calls in flight, over all runs. Default: as many as workers.")
@click.option("--run-workers", type=_COUNT, default=1, metavar="N", help="Workers for each run. Default: 1.")
@click.option("--seed", metavar="N", help="Each run's seed is drawn from it. Default: a random one.")
@options.host_options
@rank_by
@click.option("--name", metavar="NAME", help="The study's name.")
@click.option("--resume", is_flag=True, help="Go on with a study, named in place of TASK. Default: the latest.")
@click.option("--dry-run", is_flag=True, help="Show the likely cost, and stop.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before spending money.")
@click.option("--detach", is_flag=True, help="Leave it running in the background.")
@options.common
def study(
    name: str | None, resume: bool, dry_run: bool, yes: bool, detach: bool, db: Path | None, as_json: bool, **flags: Any
) -> None:
    """Run a grid of configurations several times each, and compare them."""
    import asyncio

    from ...engine.experiments.studies.estimate import estimate
    from ...engine.experiments.studies.planning import Grid, plan, plan_again

    by = flags.pop("rank_by")
    grid = Grid(**{key: flags.pop(key) for key in Grid.__dataclass_fields__})
    given = options.overrides(flags)
    if resume and len(grid.tasks) + (name is not None) > 1:
        raise InputError("--resume takes the name of one study, and no task.")
    if not resume and not grid.tasks:
        raise InputError("Name a task, as in `evolog study circle26 --search greedy --search auto`, or give --resume.")
    named = str(grid.tasks[0]) if resume and grid.tasks else name
    planned = plan_again(named, grid, given, db) if resume else plan(grid, given, db, name)
    likely = asyncio.run(estimate(planned, db))
    if by in ("cost", "area") and not (likely.paying and likely.priced) and likely.runs:
        raise InputError(f"--rank-by {by} needs models whose prices are known. Give prices, or leave it out.")
    _say_plan(planned, likely, err=as_json)
    if dry_run:
        if as_json:
            say_json({"study": planned.study.name, "status": "planned", "estimate": likely})
        return
    if likely.paying and likely.cost != 0 and not yes and wants_screen(plain=False, as_json=False):
        click.confirm("Start?", abort=True, err=True)
    if detach:
        process = in_background(lambda started: _execute(planned, db, as_json, started), int)
        _say_detached(planned.study, process, likely, db, as_json)
    else:
        _conclude(_execute(planned, db, as_json), likely, by, db, as_json)


def _say_plan(plan: "Plan", likely: "Estimate", err: bool) -> None:
    study = plan.study
    share = max((each.settings.max_cost for each in plan.recipes if each.settings.max_cost is not None), default=None)
    caps = ((study.terms.max_cost, "in all"), (share, "a run"))
    cells = text.counted(len(plan.recipes), "configuration")
    tasks = ", ".join(task.name for task in study.plan.tasks)
    more = f", and up to {likely.most_runs:,} if basins call for more" * (likely.most_runs > likely.runs)
    if not likely.paying:
        cost = "nothing: no model is called"
    elif likely.cost is None:
        cost = "unknown: give prices, as --set model.input_price=0.5 --set model.output_price=1.5"
    else:
        basis = "earlier calls in this log" if likely.measured else "the length of the task, and no reasoning tokens"
        cost = f"about {text.dollars(likely.cost)} for {text.counted(likely.runs, 'run')}, going by {basis}"
    fields = [
        ("Study", f"{study.name}: {cells} on {tasks}, {text.counted(study.terms.repeats, 'repeat')} of each"),
        ("Runs to do", f"{likely.runs:,}{more}"),
        ("Candidates", likely.candidates and f"up to {likely.candidates:,} in those runs"),
        ("Likely cost", cost),
        ("At most", ", and ".join(f"{text.dollars(cap)} {scope}" for cap, scope in caps if cap is not None)),
        ("Likely time", likely.seconds and f"{text.duration(likely.seconds)}, going by earlier runs in this log"),
        *(("Note", note) for note in plan.notes),
    ]
    say_fields([(label, value) for label, value in fields if value], err=err)


def _execute(plan: "Plan", db: Path | None, err: bool, started: Callable[[int], None] = lambda _: None) -> "Study":
    import asyncio

    from ...engine.experiments.studies.runner import open_study

    def tell(line: str) -> None:
        say_if_possible(line, err)

    async def run() -> "Study":
        async with open_study(plan, db, tell=tell) as runner:
            on_interrupt(runner.interrupt, runner.abandon)
            started(os.getpid())
            tell(f"\n{_how_to_watch(db)}\n")
            return await runner.run(lambda study, news: tell(_news(study, news)))

    outlive_terminal()
    return asyncio.run(run())


def _how_to_watch(db: Path | None) -> str:
    return f"To see its grid: `{command(db, 'watch')}`, and type :study"


def _say_detached(study: "Study", process: int, likely: "Estimate", db: Path | None, as_json: bool) -> None:
    if as_json:
        say_json({"study": study.name, "status": "running", "process": process, "estimate": likely})
    else:
        say(f"\nIt is running in the background, as process {process}.\n{_how_to_watch(db)}")
        say(f"For its results so far: {command(db, 'compare', study.name)}\nTo end it: {command(db, 'stop')}")


def _news(study: "Study", news: "State | StudyExtended") -> str:

    if isinstance(news, StudyExtended):
        return f"{study.name}.{news.cell + 1} gets {news.repeats} runs in all. {news.reason}"
    what = ", ".join((news.task.name, " + ".join(news.settings.models), news.settings.search))
    outcome = f"best {text.score(news.best_score)} in {text.counted(news.usage.proposed, 'candidate')}"
    return f"{news.name} ({what}): {outcome}" + f", {news.status}" * (news.status != "finished")


def _conclude(study: "Study", likely: "Estimate", by: Any, db: Path | None, as_json: bool) -> None:
    from .next_steps import EXIT

    with Log(db) as log:
        begun = set(log.run_names())
        comparison = compared(log, [study.name], by)[1] if study.status == "finished" else None
    if as_json:
        runs = [run for run in study.all_runs() if run in begun]
        outcome = {"study": study.name, "status": study.status, "reason": study.reason, "runs": runs}
        say_json(outcome | {"estimate": likely, "comparison": comparison})
    elif comparison:
        say(f"\n{study.reason}\n")
        say_comparison(comparison)
        say(f"\nFor the plots: {command(db, 'report', study.name, flags=['--rank-by', by] if by else [])}")
    if study.status != "finished":
        opening = "Error: " if study.status == "failed" else "\n"
        again = command(db, "study", flags=[f"--resume={study.name}"])
        say(f"{opening}{study.reason}\nTo go on: {again}", err=True)
    raise click.exceptions.Exit(EXIT.get(study.status, 0))

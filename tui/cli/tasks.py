"""`init` and `check`."""

import shlex
from pathlib import Path
from typing import Any

import click
import msgspec

from ...engine.errors import InputError
from .. import text
from . import options
from .output import say, say_fields, say_json, with_remedy


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--from", "source", type=options.PATH, metavar="FOLDER", help="A Kaggle or MLE-bench competition.")
@click.option("--metric", metavar="NAME", help="With --from: its metric, if the description does not say.")
@click.option("--selection", is_flag=True, help="With --from: hold out a third split, to choose among the best.")
@click.option("--self-reported", is_flag=True, help="With --from: take each script's own validation score.")
@click.option("--time", metavar="COLUMN", help="With --from: hold out the latest rows, and not random ones.")
@click.option("--group", metavar="COLUMN", help="With --from: keep rows of the same value in one split.")
@options.common
def init(folder: Path, source: Path | None, db: Path | None, as_json: bool, **competition: Any) -> None:
    """Write a small working task to make your own from, or turn a competition into one."""
    from ...engine.tasks.competition import init_competition
    from ...engine.tasks.scaffold import init_task

    if source is None and any(competition.values()):
        raise InputError("--metric, --selection, --self-reported, --time and --group go with --from FOLDER.")
    files = [str(path) for path in (init_competition(source, folder, **competition) if source else init_task(folder))]
    if as_json:
        say_json({"task": str(folder), "files": files})
        return
    say("\n".join(f"Wrote {file}" for file in files))
    say(f"\nEdit them, then: evolog check {shlex.quote(str(folder))}")


@click.command()
@options.task_arguments
@options.host_options
@options.common
def check(task: str, evaluator: Path | None, config: Path | None, db: Path | None, as_json: bool, **flags: Any) -> None:
    """Score a task's initial program, and record nothing."""
    import asyncio

    from ...engine.runs.dry_run import dry_run

    found = asyncio.run(dry_run(task, evaluator, config, options.overrides(flags), lambda line: say(line, err=True)))
    for note in found.notes:
        say(f"Note: {note}", err=True)
    if as_json:
        say_json(msgspec.structs.asdict(found))
    else:
        say_fields([
            ("Task", f"{found.task} ({found.format}, {found.direction}), sandbox {found.sandbox.get('backend')}"),
            ("Status", found.status),
            ("Score", text.score(found.score)),
            ("Cases", len(found.cases) or None),
            ("Time", text.duration(found.seconds)),
            ("Metrics", "\n".join(f"{name} = {text.score(value)}" for name, value in found.metrics.items())),
            ("Feedback", found.feedback.strip()),
            ("Output", found.output.strip()),
        ])  # fmt: skip
    for warning in found.warnings:
        say(f"Warning: {warning}", err=True)
    if found.fault:
        fault = with_remedy(found.fault, found.sandbox.get("python", ""))
        say(f"Error: a run would stop here, as the checker or the environment is at fault: {fault}", err=True)
    raise click.exceptions.Exit(1 if found.fault or found.status not in ("scored", "absent") else 0)

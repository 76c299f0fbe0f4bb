"""`optimize`."""

import asyncio
import shlex
from pathlib import Path
from typing import Any

import click

from ...engine.errors import SetupError
from . import options
from .output import say, say_json, say_table
from .running import carry_out, detach_option, name_option, noting
from .watching import plain_option

EXAMPLE_FOLDER = Path("evolog-example")
SUGGESTIONS = 3


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=options.PATH)
@click.option(
    "--edit",
    "targets",
    multiple=True,
    metavar="FILE[::NAME]",
    help="What may change: a file, or a Python function, class or Class.method. Repeatable.",
)
@click.option("--test", metavar="CMD", help="Must exit 0.")
@click.option("--bench", metavar="CMD", help="Is timed. The score is the speed-up over the original.")
@click.option("--build", metavar="CMD", help="Runs first, once for each candidate, and is not timed.")
@click.option("--metric", metavar="NAME:min|max", help="Score by the benchmark's last line METRIC NAME=VALUE instead.")
@click.option(
    "--holdout", metavar="CMD", help="A second benchmark, hidden from the search. A winner must gain on it too."
)
@click.option("--goal", metavar="TEXT", help="What the model is told.")
@click.option(
    "--example", is_flag=True, help=f"Write a small repository to DIR (default: {EXAMPLE_FOLDER}) and optimize that."
)
@options.run_options
@name_option
@plain_option
@detach_option
@options.common
def optimize(
    folder: Path | None,
    example: bool,
    name: str | None,
    plain: bool,
    detach: bool,
    db: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Make the code in a repository faster.

    DIR, by default the current folder, is never changed: `evolog best --patch` prints the result. Without --edit,
    profile the benchmark and suggest what to edit.
    """
    from ...engine.runs import optimize as optimizing

    given = options.overrides(flags)
    folder = folder or (EXAMPLE_FOLDER if example else Path())
    if example:
        optimizing.write_example(folder)
        given = optimizing.EXAMPLE | given
    if {"targets", "task.targets"} & given.keys():
        carry_out(noting(optimizing.start(folder, given, db=db, name=name), given), db, plain, detach, as_json)
    spots = asyncio.run(optimizing.profile(folder, given))
    if not spots:
        raise SetupError(
            "The benchmark spends no time in this folder's Python functions. Say what may change with --edit FILE."
        )
    commands = [_command(spot.target) for spot in spots]
    if as_json:
        say_json([{**vars(spot), "command": command} for spot, command in zip(spots, commands, strict=True)])
        return
    rows = [(spot.target, f"{spot.share:.0%}", f"{spot.share_with_callees:.0%}", f"{spot.calls:,}") for spot in spots]
    say_table(("function", "own time", "with callees", "calls"), rows)
    say("\nTo optimize one of them:\n" + "\n".join(f"  {command}" for command in commands[:SUGGESTIONS]))


def _command(target: str) -> str:
    """The command as it was given, with --edit."""
    context, words = click.get_current_context(), ["--edit", target]
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        for each in value if isinstance(value, tuple) else [value] if value and parameter.name != "as_json" else []:
            if isinstance(parameter, click.Argument):
                words.insert(0, str(each))
            else:
                words += [parameter.opts[0]] if each is True else [parameter.opts[0], str(each)]
    return shlex.join(["evolog", "optimize", *words])

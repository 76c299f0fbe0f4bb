"""`ask`, `tell` and `skill`."""

import asyncio
import sys
from importlib import resources
from pathlib import Path

import click

from ...engine.errors import InputError
from ...engine.reports.shell_commands import command
from .. import text
from . import options
from .output import say, say_fields, say_json

SKILL_FOLDERS = (".agents/skills", ".claude/skills")
"""Claude Code reads only the second, and the other common agents the first."""


@click.command()
@options.a_run
@click.option(
    "-o", "--output", type=options.PATH, metavar="DIR", help="Write the files to start from into this new folder."
)
@options.common
def ask(run: str | None, output: Path | None, db: Path | None, as_json: bool) -> None:
    """Print the prompt for the next candidate of a run with --model external."""
    from ...engine.runs import ask_tell
    from ...engine.tasks.folder import relative_name

    if output and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output} is not an empty folder. Name a new one.")
    offer = asyncio.run(ask_tell.ask(run, db))
    for name, content in offer.files.items() if output else ():
        path = Path(output or "", relative_name(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="surrogateescape"))
    if as_json:
        say_json(offer)
        return
    say(offer.prompt)
    answer = command(db, "tell", str(output or "PATH"), offer.run, flags=("--candidate", str(offer.candidate)))
    say(f"\nThis is candidate {offer.candidate}. To have it scored: {answer}", err=True)


@click.command()
@click.argument("path", type=options.PATH)
@options.a_run
@click.option("--candidate", type=int, metavar="N", help="The number that `ask` gave. Without it, an idea of your own.")
@click.option("--parent", type=int, metavar="N", help="The candidate that your own idea builds on. Default: the best.")
@click.option("--note", default="", metavar="TEXT", help="What you changed, and why. Later prompts list it.")
@options.common
def tell(
    path: Path, run: str | None, candidate: int | None, parent: int | None, note: str, db: Path | None, as_json: bool
) -> None:
    """Score a program, a patch or a work tree, and add it to a run.

    The run may be live or ended. With - for PATH, standard input is read.
    """
    from ...engine.runs import ask_tell

    source = sys.stdin.read().removeprefix("\ufeff") if str(path) == "-" else path
    verdict = asyncio.run(ask_tell.tell(source, run, db, candidate, note, parent))
    if as_json:
        say_json(verdict)
        return
    score = text.score(verdict.score) + (f" ± {verdict.margin:.2g}" if verdict.margin else "")
    best = "this one" if verdict.new_best else f"{text.score(verdict.best_score)}, candidate {verdict.best_candidate}"
    say_fields([
        ("Candidate", f"{verdict.candidate}, {verdict.status}"),
        ("Score", None if verdict.score is None else score),
        ("Best", None if verdict.best_candidate is None else best),
        ("Feedback", verdict.feedback or None),
        ("Run", f"{verdict.run}, {verdict.run_status}"),
    ])  # fmt: skip


@click.command()
@click.argument("folder", metavar="[DIR]", type=options.PATH, default=".")
@click.option("--force", is_flag=True, help="Replace a skill that differs.")
@options.common
def skill(folder: Path, force: bool, db: Path | None, as_json: bool) -> None:
    """Write an Agent Skill that teaches your coding agent `ask` and `tell`.

    DIR is your project, or ~ for all your projects.
    """
    content = resources.files(__package__).joinpath("skill.md").read_bytes()
    paths = [folder / each / "evolog" / "SKILL.md" for each in SKILL_FOLDERS]
    for path in () if force else paths:
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} is there already, and differs. To replace it, add --force.")
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    if as_json:
        say_json({"written": [str(path) for path in paths]})
    else:
        say(f"Wrote {' and '.join(map(str, paths))}.")

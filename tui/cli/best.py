"""`best`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...engine.errors import InputError, SetupError
from .. import text
from . import options
from .output import say, say_json

if TYPE_CHECKING:
    from ...engine.state import Candidate, State


@click.command()
@options.a_run
@click.option("-o", "--output", type=options.PATH, metavar="PATH", help="Write to this file, or into this folder.")
@click.option("--top", type=click.IntRange(1, 10**6), metavar="K", help="The best K, each under its rank.")
@options.common
def best(run: str | None, output: Path | None, top: int | None, db: Path | None, as_json: bool) -> None:
    """Print or save a run's best program."""
    from ...engine.export import save_program
    from ...engine.replay import replay
    from ...eventlog.reader import Log

    with Log(db) as log:
        state = replay(log, log.find_run(run)).run
        chosen = state.top(top or 1)
        if not chosen:
            raise SetupError(f"Run '{state.name}' has no scored candidate. `evolog show` tells why.")
        if output and output.resolve() == log.path:
            raise InputError(f"{output} is the log itself. Name another file.")
        entries = []
        for rank, candidate in enumerate(chosen, 1):
            entry = _entry(state, candidate)
            if output:
                target = output / f"{rank}-candidate-{candidate.id}" if top else output
                entry["files"] = files = [str(path) for path in save_program(state, candidate, target, bool(top))]
                say(f"Candidate {candidate.id}, score {text.score(candidate.score)}: {', '.join(files)}", err=as_json)
            elif not as_json:
                if top:
                    say(f"--- {rank}. candidate {candidate.id}, score {text.score(candidate.score)} ---")
                _say_program(state.texts[candidate.code])
            entries.append(entry)
        if as_json:
            say_json(entries if top else entries[0])


def _entry(run: "State", candidate: "Candidate") -> dict[str, object]:
    return {
        "run": run.name,
        "candidate": candidate.id,
        "score": candidate.score,
        "spread": candidate.spread,
        "metrics": candidate.metrics,
        "recheck": run.checks.get(candidate.id),
        "code": run.texts[candidate.code] if candidate.code else None,
    }


def _say_program(code: str) -> None:
    """Into a file or a pipe it goes byte for byte, since it is meant to be run."""
    if sys.stdout.isatty():
        say(code.removesuffix("\n"))
    else:
        click.echo(code.encode(), nl=False)

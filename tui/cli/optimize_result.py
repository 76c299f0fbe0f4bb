"""`best --patch` and `best --branch`."""

import sys
from pathlib import Path

import click

from ...engine.config import trust
from ...engine.errors import SetupError
from ...engine.reports.patch import change_of, commit_message, unified_diff
from ...engine.reports.patch_commit import commit_on_branch
from ...engine.state.state import State
from ...eventlog.reader import Log
from .output import say, say_json


def say_change(log: Log, run: State, patch: bool, branch: str | None, as_json: bool) -> None:
    assert run.best
    change = change_of(run, run.best)
    diff, commit, unchanged = unified_diff(change), None, f"Run '{run.name}' has found no gain, so there is no change."
    if branch is not None:
        if not change:
            raise SetupError(unchanged)
        # A log from elsewhere does not get to name a folder in which git runs.
        is_known = trust.knows_folder(log, run.name, run.task) and Path(run.task.source).is_dir()
        folder = Path(run.task.source) if is_known else Path.cwd()
        commit = commit_on_branch(folder, branch, change, commit_message(log, run, run.best))
    if as_json:
        say_json(
            {
                "run": run.name,
                "candidate": run.best.id,
                "patch": diff.decode(errors="replace"),
                "branch": branch,
                "commit": commit,
            }
        )
    elif not change:
        say(unchanged, err=True)
    elif patch and sys.stdout.isatty():
        say(diff.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n"))
    elif patch:
        click.echo(diff, nl=False)
    if commit and not as_json:
        say(f"Committed candidate {run.best.id} as {commit[:10]}, on the new branch {branch}.", err=patch)

"""Write, load and evaluate tasks in tests."""

import sys
import tempfile
from contextlib import asynccontextmanager
from textwrap import dedent

from evolog.engine.tasks.contract import Host, Trial
from evolog.engine.tasks.evaluators import open_evaluator
from evolog.engine.tasks.loading import load_task

WORKSPACES = f"{tempfile.gettempdir()}/evolog-task-*/tree*"
"""Where tasks are laid out, as a pattern."""


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
    return folder


def as_saved_on_windows(files):
    return {
        name: b"\xef\xbb\xbf" + dedent(text).lstrip("\n").replace("\n", "\r\n").encode() for name, text in files.items()
    }


def load(source, **overrides):
    return load_task(str(source), overrides=overrides)


def initial(loaded):
    return loaded.contents[loaded.task.initial].decode()


@asynccontextmanager
async def scoring(loaded, **host):
    """Gives `score(code, **trial)`. The code defaults to the initial program."""
    async with open_evaluator(loaded.task, loaded.contents.__getitem__, Host(sys.executable, **host)) as evaluator:

        async def score(code=None, seed=0, **trial):
            return await evaluator.evaluate(Trial(initial(loaded) if code is None else dedent(code), seed, **trial))

        score.evaluator = evaluator
        yield score


async def score_once(loaded, code=None, **host):
    async with scoring(loaded, **host) as score:
        return await score(code)

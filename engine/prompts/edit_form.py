"""Whether a prompt asks for a whole program or for edits, before the run has measured either."""

from typing import Literal

from ...eventlog.events import Choice
from ..programs.regions import find_regions
from ..state.state import State

Form = Literal["diff", "rewrite"]
MAX_REWRITE_LINES = 200
"""On recorded replies of real models, a rewrite cost less than edits up to about this many lines."""


def base_program(run: State, choice: Choice) -> str:
    """The program that a reply changes."""
    return run.texts[run.candidates[choice.parents[0]].code if choice.parents else run.task.initial]


def editable_lines(code: str) -> int:
    return sum(end - start for start, end in find_regions(code))


def usual_form(run: State, choice: Choice) -> Form:
    """A draft is written whole, unless the program that it replaces is too long for that."""
    edit = run.settings.edit
    if edit == "rewrite" or (edit == "diff" and choice.parents):
        return edit
    return "diff" if editable_lines(base_program(run, choice)) > MAX_REWRITE_LINES else "rewrite"

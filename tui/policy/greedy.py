"""Greedy's drafts, its open bugs, and the line that led to the best program."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.greedy import Greedy
from ...engine.state.state import ROOT, State
from ..text import counted
from .leaders import ROWS, listing


def panel(run: State, method: Greedy, width: int) -> RenderableType:
    line = [run.best] if run.best else []
    while line and line[-1].parent is not None and len(line) < ROWS:
        line.append(run.candidates[line[-1].parent])
    climb = listing(run, "The line of the best program", line, width)
    if not run.settings.prompted:
        return Group(Text("Draft and debug are off, as they need a language model."), climb)
    roots = [run.candidates[each] for each in run.children.get(ROOT, [])[:ROWS]]
    standing = f"{counted(method.drafts, 'draft')} of {method.options.drafts} done"
    waiting = f"{counted(len(method.repairs), 'repair')} waiting"
    return Group(Text(f"{standing}, {waiting}."), climb, "", listing(run, "Starting points", roots, width))

"""`auto`'s lines, and what its restarts and debugging have brought."""

from rich.console import Group, RenderableType

from ...engine.policies.search.auto.method import Auto
from ...engine.state.state import ROOT, State
from ..text import counted, score
from .drawing import heading, remark, table
from .leaders import ROWS, leaders, listing


def panel(run: State, method: Auto, width: int) -> RenderableType:
    rows = table("", "Line", ">From", ">Steps", ">Since a gain", ">Parent", ">Score")
    for name, line in (("leader", method.leader), ("challenger", method.challenger), ("waiting", method.reserve)):
        if line:
            active = "▸" * (line is (method.challenger or method.leader))
            counts = (f"#{line.root}", f"{line.steps:,}", f"{line.stall:,}", f"#{line.head}")
            rows.add_row(active, name, *counts, score(run.candidates[line.head].score))
    lines = Group(heading("Lines"), rows if rows.row_count else remark("None yet."))
    if not run.settings.prompted:
        return Group(lines, remark("Restarts and debugging are off, as they need a model."), "", leaders(run, width))
    starts = [run.candidates[each] for each in run.children.get(ROOT, [])[-ROWS:]]
    made = f"{counted(method.restarts, 'restart')}, {counted(method.drafts.made, 'draft')}."
    return Group(lines, remark(made), "", listing(run, "Approaches tried", starts, width))

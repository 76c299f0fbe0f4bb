"""A list of candidates with how often each was built on, which suits any method."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.state.state import Candidate, State
from ..text import one_line, score
from .drawing import heading, remark, table

ROWS = 12


def leaders(run: State, width: int) -> RenderableType:
    return listing(run, "The best programs", run.top(ROWS), width)


def listing(run: State, title: str, candidates: Iterable[Candidate], width: int) -> RenderableType:
    rows = table(">#", ">Score", "Made by", ">Children", "Plan")
    for each in candidates:
        rows.add_row(
            str(each.id),
            score(each.score) if each.score is not None else each.status.replace("_", " "),
            Text(one_line(each.operator, 9)),
            f"{len(run.children.get(each.id, ())):,}",
            Text(one_line(run.texts[each.plan], max(10, width - 44))),
            style="bold green" if each is run.best else "",
        )
    return Group(heading(title), rows if rows.row_count else remark("None yet."))

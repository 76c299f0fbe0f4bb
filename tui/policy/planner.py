"""The planner's latest ideas, and what came of each."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.planner import Planner
from ...engine.prompts.sections import verdict
from ...engine.state.state import State
from ..text import one_line
from .drawing import heading, remark, table
from .leaders import ROWS


def panel(run: State, planner: Planner, width: int) -> RenderableType:
    rows = table(">Idea", "Result", "Approach")
    for idea in planner.ideas[-ROWS:]:
        result = "waiting" if idea.candidate is None else f"#{idea.candidate} {verdict(run.candidates[idea.candidate])}"
        rows.add_row(str(idea.number), result, Text(one_line(idea.text, max(10, width - 36))))
    return Group(heading("The planner's ideas"), rows if rows.row_count else remark("None yet."))

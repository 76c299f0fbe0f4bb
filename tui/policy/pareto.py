"""The candidates that Pareto search breeds from, with each one's chance and why it has it."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.pareto import Pareto
from ...engine.state.state import State
from ..text import one_line, score
from .drawing import heading, table
from .leaders import ROWS, leaders


def panel(run: State, method: Pareto, width: int) -> RenderableType:
    weights = method.weights(run)
    if not (total := sum(weights.values())):
        return leaders(run, width)
    rows = table(">#", ">Score", ">Chance", "Why")
    for each in sorted(weights, key=weights.__getitem__, reverse=True)[:ROWS]:
        why = Text(one_line(method.reason(run, each), max(10, width - 30)))
        rows.add_row(str(each), score(run.candidates[each].score), f"{weights[each] / total:.0%}", why)
    return Group(heading("Parents"), rows)

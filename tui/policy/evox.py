"""EvoX's strategies, and how the one in use differs from the one before."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.evox.method import UNGUIDED, EvoX
from ...engine.prompts.diffs import unified_diff
from ...engine.state.state import State
from ..text import counted, literal
from .drawing import heading, remark, table

LATEST = 8
_STYLES = {"+": "green", "-": "red", "@": "dim"}


def panel(run: State, method: EvoX, width: int) -> RenderableType:
    rows = table(">#", "State", ">Since", ">Candidates", ">Progress", ">Worth")
    count = len(method.strategies)
    for number in sorted({method.current, *range(max(0, count - LATEST), count)}, reverse=True):
        strategy = method.strategies[number]
        state = Text("broke", "red") if strategy.broken else Text("replaced", "dim")
        rows.add_row(
            str(number),
            Text("in use", "bold green") if number == method.current else state,
            str(strategy.deployed_at),
            str(strategy.candidates),
            f"{strategy.progress:.3g}",
            "-" if strategy.worth is None else f"{strategy.worth:.3g}",
        )
    return Group(heading("Strategies"), remark(_standing(run, method)), rows, "", *_source(run, method))


def _standing(run: State, method: EvoX) -> str:
    if run.settings.guide_model is None:
        return f"Rewriting is off, as it needs a model. Only the best {UNGUIDED} programs are drawn from."
    stall = f"{counted(method.stall, 'candidate')} without progress."
    if any(call.asker == method.name for call in run.flight.calls.values()):
        return f"{stall} The guide is being asked."
    return f"{stall} {counted(method.guide.calls, 'call')} to the guide so far."


def _source(run: State, method: EvoX) -> list[RenderableType]:
    current = method.strategies[method.current]
    if current.replaced is None:
        return [heading("The initial strategy"), remark("It draws the parent and the context uniformly.")]
    old, new = (literal(each.source(run)).splitlines() for each in (method.strategies[current.replaced], current))
    diff = unified_diff(old, new, "", "").splitlines()[2:]
    lines = (Text(line, _STYLES.get(line[0], ""), overflow="fold") for line in diff)
    return [heading(f"From strategy {current.replaced} to {method.current}"), *lines]

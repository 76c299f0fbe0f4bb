"""The adaptive mixture's shares, and what they rest on."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.routing.adaptive import AdaptiveRouter
from ...engine.policies.routing.router import weighted_shares
from ...engine.state.state import State
from ..text import one_line
from .drawing import bar, heading, remark, table


def panel(run: State, router: AdaptiveRouter, width: int) -> RenderableType:
    rows = table("Generator", "Share now", ">By weight", ">Cost", ">Yield")
    weights, shift = weighted_shares(run), router.shift
    for name, share in router.shares(run).items():
        rows.add_row(
            Text(one_line(name, max(24, width - 70))),
            Text.assemble(f"{share:>4.0%} ", bar(share, 12)),
            f"{weights[name]:.0%}",
            *(f"{each[name]:.2f}" if name in each else "-" for each in (shift.costs, shift.yields)),
        )
    meaning = "Yield is gain per cost at the last shift. The whole mixture's is 1."
    return Group(heading("Routing"), rows, remark(meaning if shift.shares else "No shift yet: the weights hold."))

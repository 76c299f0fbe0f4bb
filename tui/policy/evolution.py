"""Evolution's generation, islands and population."""

from heapq import nlargest

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.evolution import Evolution
from ...engine.policies.search.sampling import Entry, scaled
from ...engine.state.state import State
from ..text import score
from .drawing import table
from .leaders import ROWS, listing

MAX_ISLANDS = 40
_LEVELS = "▁▂▃▄▅▆▇█"


def panel(run: State, method: Evolution, width: int) -> RenderableType:
    children, temperature = method.options.children, method.temperature(method.generation)
    selection = "in proportion to fitness" if temperature is None else f"at temperature {temperature:.3g}"
    progress = f"Generation {method.generation:,}, {method.attempts % children} of {children} done"
    ends = [merit for members in method.islands if members for merit, _ in (members[0], members[-1])]
    rows = table(">Island", ">Size", ">Worst", ">Mean", ">Best", "Members, worst to best")
    for number, members in enumerate(method.islands[:MAX_ISLANDS]):
        merits = (members[0][0], method.means[number], members[-1][0]) if members else ()
        rows.add_row(
            str(number),
            f"{len(members)}/{method.capacity(run)}",
            *(score(run.merit(each)) for each in merits),
            _profile(members, min(ends), max(ends), max(8, width - 56)) if members else "",
        )
    fittest = nlargest(ROWS, {entry for members in method.islands for entry in members[-ROWS:]})
    population = listing(run, "The fittest", (run.candidates[each] for _, each in fittest), width)
    return Group(Text(f"{progress}. Parents are drawn {selection}."), rows, "", population)


def _profile(members: list[Entry], low: float, high: float, width: int) -> Text:
    count = min(width, len(members))
    shown = (members[(index + 1) * len(members) // count - 1][0] for index in range(count))
    return Text("".join(_LEVELS[round(7 * scaled(merit, low, high))] for merit in shown), "cyan")

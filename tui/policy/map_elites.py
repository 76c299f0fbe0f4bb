"""The grid of each MAP-Elites island, and a table of the islands."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.features import Axis
from ...engine.policies.search.islands import Island
from ...engine.policies.search.map_elites import MapElites
from ...engine.state.state import State
from ..text import counted, one_line, score
from .drawing import remark, table

MAX_ISLANDS = 20
MAX_BINS = 20
"""An axis with more is drawn with neighbouring bins merged."""
_SHADES = "░▒▓█"

_Grid = dict[tuple[int, int], float]


def panel(run: State, method: MapElites, width: int) -> RenderableType:
    islands, axes = method.islands[:MAX_ISLANDS], [*method.axes, Axis(1)][:2]
    across, up = (min(axis.bins, MAX_BINS) for axis in axes)
    grids = [_projected(island, axes, across, up) for island in islands]
    merits = sorted({merit for grid in grids for merit in grid.values()})
    wide = 2 if (2 * across + 4) * (len(grids) if width <= 80 else min(3, len(grids))) <= width else 1
    maps = [_drawn(f"{number} ", grid, merits, across, up, wide) for number, grid in enumerate(grids)]
    return Group(_legend(method), Columns(maps, padding=(1, 2)), "", _islands(run, method, islands), _footnote(method))


def _projected(island: Island, axes: Sequence[Axis], across: int, up: int) -> _Grid:
    """The best merit in each square. Features past the second are collapsed."""
    grid: _Grid = {}
    for cell, elite in island.elites.items():
        x, y = (*cell, 0)[:2]
        square, merit = (x * across // axes[0].bins, y * up // axes[1].bins), island.members[elite].merit
        grid[square] = max(merit, grid.get(square, merit))
    return grid


def _drawn(title: str, grid: _Grid, merits: list[float], across: int, up: int, wide: int) -> Text:
    """Shades go by rank, so that one outlier does not flatten the rest."""
    drawn = Text.assemble((title, "bold"))
    for y in reversed(range(up)):
        drawn.append("" if y == up - 1 else "\n" + " " * len(title))
        for x in range(across):
            if (merit := grid.get((x, y))) is None:
                drawn.append("·".ljust(wide), "dim")
            elif merit == merits[-1]:
                drawn.append("★".ljust(wide), "bold green")
            else:
                drawn.append(_SHADES[len(_SHADES) * bisect_left(merits, merit) // len(merits)] * wide, "cyan")
    return drawn


def _legend(method: MapElites) -> Text:
    named = [
        f"{arrow} {one_line(feature, 24)} " + ("{:.4g} to {:.4g}".format(*axis.drawn) if axis.drawn else "(no value)")
        for arrow, feature, axis in zip("→↑", method.options.features, method.axes, strict=False)
    ]
    return Text.assemble("  ".join(named), "  ", (_SHADES, "cyan"), ("★", "bold green"), " better, by island")


def _islands(run: State, method: MapElites, islands: Sequence[Island]) -> RenderableType:
    cells = math.prod(axis.bins for axis in method.axes)
    rows = table(">Island", ">Children", ">Members", ">Migrants", ">Cells", ">Best", ">#")
    for number, island in enumerate(islands):
        best = [(score(run.candidates[each].score), str(each)) for each in island.top(1)]
        rows.add_row(
            str(number),
            f"{island.generations:,}",
            f"{len(island.members):,}",
            str(sum(member.migrant for member in island.members.values())),
            f"{len(island.elites):,}/{cells:,}",
            *(best[0] if best else ("-", "-")),
        )
    return rows


def _footnote(method: MapElites) -> Text:
    hidden, more = method.options.features[2:], len(method.islands) - MAX_ISLANDS
    notes = [f"A square shows the best over {', '.join(hidden)}."] * bool(hidden)
    return remark(" ".join([*notes, *[f"{counted(more, 'more island')} not shown."] * (more > 0)]))

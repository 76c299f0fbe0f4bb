"""The report's plots, as SVG. Only this module needs matplotlib."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import median
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..words import printable
from .arms import Group, Setup
from .comparison import Standing
from .curves import Curve, Front, against_dollars, median_curve, progress, saturation
from .pareto import Objective

INK, FAINT, BEST, BAD = "#1f5fa8", "#9db7d5", "#14213d", "#c2410c"
WIDTH = 10.0
COLUMNS = 4
MAX_LABEL_LENGTH = 44
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "evolog",
    "text.parse_math": False,
    "font.size": 9,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 9,
    "grid.color": "#e8e8e8",
}


def scores(group: Group, standings: Sequence[Standing]) -> str:
    def draw(figure: Figure) -> None:
        axes = _strips(figure, standings, f"{group.measure.title} ({_better(group)} is better)")
        for row, standing in enumerate(standings):
            _dots(axes, row, [each for each in standing.scores if each is not None])
            centres = [basin.centre for basin in standing.basins if basin.runs > 1]
            axes.vlines(centres, row - 0.35, row + 0.35, color=BEST, linewidth=2)
            if failed := standing.scores.count(None):
                _aside(axes, row, f"{failed} with no score")

    return _svg(draw, _height(standings))


def saturations(group: Group, standings: Sequence[Standing]) -> str:
    def draw(figure: Figure) -> None:
        axes = _strips(figure, standings, "candidates until the run had made 99% of its gain")
        for row, standing in enumerate(standings):
            found = [saturation(trace, group.budget) for trace in group.arms[standing.setup]]
            if counts := [each for each in found if each is not None]:
                _dots(axes, row, counts)
                axes.vlines([median(counts)], row - 0.35, row + 0.35, color=BEST, linewidth=2)
            if flat := found.count(None):
                _aside(axes, row, f"{flat} never gained")
        axes.set_xlim(0, 1.02 * _length(group))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    return _svg(draw, _height(standings))


def progresses(group: Group, standings: Sequence[Standing]) -> str:
    curves = {setup: [progress(trace, group.budget) for trace in traces] for setup, traces in group.arms.items()}
    return _panels(standings, curves, _lengths(group), "candidates", f"best score so far ({_better(group)} is better)")


def costs(group: Group, standings: Sequence[Standing]) -> str:
    limit = None if group.measure.by == "candidates" else group.measure.limit
    runs = {each.setup: group.arms[each.setup] for each in standings}
    curves = {setup: [against_dollars(trace, limit) for trace in traces] for setup, traces in runs.items()}
    ends = {setup: [min(limit or math.inf, trace.cost) for trace in traces] for setup, traces in runs.items()}
    return _panels(standings, curves, ends, "dollars", f"best score so far ({_better(group)} is better)")


def gaps(group: Group, standings: Sequence[Standing], by_run: Mapping[str, Curve]) -> str:
    within = _length(group)
    curves = {
        setup: [[point for point in by_run.get(trace.run, []) if point[0] <= within] for trace in traces]
        for setup, traces in group.arms.items()
    }
    return _panels(standings, curves, _lengths(group), "candidates", "validation's lead over test", about_zero=True)


def front(group: Group, standings: Sequence[Standing], by_run: Mapping[str, Front], objective: Objective) -> str:
    """A panel for each configuration. Dots are joined only where there is no other objective to explain a dip."""

    def draw(figure: Figure) -> None:
        for standing, axes in _grid(figure, standings):
            for own in (by_run[run] for run in standing.runs if by_run.get(run, {}).get(objective)):
                xs, ys = zip(*own[objective], strict=True)
                if len(own) == 1:
                    axes.step(xs, ys, where="post" if lower else "pre", color=FAINT, linewidth=1)
                axes.scatter(xs, ys, s=18, color=INK, alpha=0.65, linewidths=0, zorder=3)
            axes.xaxis.set_major_locator(MaxNLocator(4))
        figure.supxlabel(f"{printable(objective.metric)} ({'lower' if lower else 'higher'} is better)", fontsize=9)
        figure.supylabel(f"score ({_better(group)} is better)", fontsize=9)

    lower = objective.judge.direction == "minimize"
    return _svg(draw, _grid_height(standings))


def _grid(figure: Figure, standings: Sequence[Standing]) -> Iterator[tuple[Standing, Axes]]:
    """A panel for each configuration, on common axes."""
    columns, first = min(COLUMNS, len(standings)), None
    for place, standing in enumerate(standings):
        axes = figure.add_subplot(math.ceil(len(standings) / columns), columns, place + 1, sharex=first, sharey=first)
        first = first or axes
        axes.set_title(_label(standing, MAX_LABEL_LENGTH * 3 // columns), loc="left")
        axes.tick_params(labelleft=place % columns == 0)
        axes.grid()
        yield standing, axes


def _grid_height(standings: Sequence[Standing]) -> float:
    return 0.9 + 1.9 * math.ceil(len(standings) / COLUMNS)


def _panels(
    standings: Sequence[Standing],
    curves: Mapping[Setup, list[Curve]],
    ends: Mapping[Setup, Sequence[float]],
    along: str,
    label: str,
    about_zero: bool = False,
) -> str:
    """A curve is drawn as far as its run went."""
    end = max(max(each) for each in ends.values())

    def draw(figure: Figure) -> None:
        for standing, axes in _grid(figure, standings):
            runs = curves[standing.setup]
            for curve, last in zip(runs, ends[standing.setup], strict=True):
                _steps(axes, curve, last, FAINT, 1)
            if len(standing.basins) < 2:  # A median between basins would describe no run.
                last = min(ends[standing.setup])
                _steps(axes, [point for point in median_curve(runs) if point[0] <= last], last, BEST, 1.8)
            if about_zero:
                axes.axhline(0, color=BAD, linewidth=0.8)
            axes.set_xlim(0, end)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=along == "candidates"))
        figure.supxlabel(along, fontsize=9)
        figure.supylabel(label, fontsize=9)

    return _svg(draw, _grid_height(standings))


def _steps(axes: Axes, curve: Curve, end: float, colour: str, width: float) -> None:
    if curve:
        xs, ys = zip(*curve, (end, curve[-1][1]), strict=True)
        axes.step(xs, ys, where="post", color=colour, linewidth=width)


def _strips(figure: Figure, standings: Sequence[Standing], label: str) -> Axes:
    axes = figure.add_subplot()
    axes.set_yticks(range(len(standings)), [_label(each, MAX_LABEL_LENGTH) for each in standings])
    axes.set_ylim(len(standings) - 0.5, -0.5)
    axes.set_xlabel(label)
    axes.set_axisbelow(True)
    axes.grid()
    return axes


def _dots(axes: Axes, row: int, values: Sequence[float]) -> None:
    """Spread over the row's height, so that equal values stay apart."""
    offsets = np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
    axes.scatter(values, row + offsets, s=22, color=INK, alpha=0.65, linewidths=0)


def _aside(axes: Axes, row: int, words: str) -> None:
    axes.text(1.01, row, words, color=BAD, va="center", transform=axes.get_yaxis_transform())


def _height(standings: Sequence[Standing]) -> float:
    return 0.8 + 0.32 * len(standings)


def _length(group: Group) -> int:
    return group.budget or max(1, *(trace.proposed for trace in group.traces))


def _lengths(group: Group) -> dict[Setup, list[int]]:
    return {setup: [group.budget or trace.proposed for trace in traces] for setup, traces in group.arms.items()}


def _better(group: Group) -> str:
    return "lower" if group.task.direction == "minimize" else "higher"


def _label(standing: Standing, longest: int) -> str:
    """Cut in the middle, since labels tend to differ at their ends."""
    text = printable(standing.configuration)
    return text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-(longest // 2) :]}"


def _svg(draw: Callable[[Figure], None], height: float) -> str:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
        figure = Figure((WIDTH, height), layout="constrained")
        draw(figure)
        figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()

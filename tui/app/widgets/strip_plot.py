"""A pane of scores along one axis, a row for each configuration."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from ....analysis.basins import find_basins
from .lines import fit, line, spread
from .panes import Pane
from .theme import ACCENT, FAINT, STRONG

_MAX_LABEL = 24


class StripPlot(Pane):
    rows: Sequence[tuple[str, Sequence[float]]] = ()
    gap = 0.0

    def show(self, rows: Sequence[tuple[str, Sequence[float]]], gap: float) -> None:
        """The first row stands out. Scores no more than `gap` apart are joined, as one basin."""
        self.rows, self.gap = rows, gap
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        rows = self.rows[: max(1, height - 1)]
        if not (scores := [score for _, each in rows for score in each]):
            return []
        labels = min(_MAX_LABEL, width // 3, max(len(label) for label, _ in rows)) + 1
        cells = max(2, width - labels)
        low, high = min(scores) - self.gap / 2, max(scores) + self.gap / 2

        def cell(score: float) -> int:
            share = (score / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
            return round(share * (cells - 1)) if 0 <= share <= 1 else 0

        lines = []
        for index, (label, each) in enumerate(rows):
            strip = [" "] * cells
            for basin in find_basins(each, self.gap):
                strip[cell(basin.low) : cell(basin.high)] = "─" * (cell(basin.high) - cell(basin.low))
            for place, count in Counter(map(cell, each)).items():
                strip[place] = "●" if count == 1 else str(count) if count < 10 else "+"
            name = fit(line((label, "" if index else STRONG)), labels - 1)
            lines.append(line(name, " ", ("".join(strip), "" if index else ACCENT)))
        axis = spread(line((f"├ {low:.4g}", FAINT)), line((f"{high:.4g} ┤", FAINT)), cells)
        return [*lines, line(" " * labels, axis)]

"""A candidate's paired timings."""

from collections.abc import Sequence

import numpy as np

from .plot import Plot, Series, whole
from .theme import BEST, FAINT, OTHER


class TimingPlot(Plot):
    """The original's time and the candidate's, pair by pair. It is hidden while there are none."""

    def show_pairs(self, pairs: Sequence[tuple[float, float]]) -> None:
        self.set_class(not pairs, "hidden")
        if not pairs:
            return
        unit, scale = ("ms", 1000) if np.median(pairs) < 1 else ("s", 1)
        numbers, (original, own) = np.arange(1, len(pairs) + 1), np.transpose(pairs) * scale
        self.note = unit, FAINT
        series = []
        for name, times, style in (("original", original, OTHER), ("this", own, BEST)):
            median = float(np.median(times))
            series.append(Series(numbers[[0, -1]], [median] * 2, "line", style, f"{name} {median:.3g}", name != "this"))
        series += [Series(numbers, original, "dots", OTHER), Series(numbers, own, "marks", BEST)]
        self.show(series, x_label=whole)

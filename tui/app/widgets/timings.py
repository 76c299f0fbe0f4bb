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
        series = [
            Series(numbers, original, "line", OTHER, f"original {np.median(original):.3g}", dashed=True),
            Series(numbers, own, "line", BEST, f"this {np.median(own):.3g}"),
        ]
        self.show(series, x_label=whole)

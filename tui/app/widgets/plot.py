"""A pane that plots series against two axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.text import Text

from .canvas import Canvas
from .lines import joined, line
from .panes import Pane
from .theme import ACCENT, FAINT

Span = tuple[float, float]
_HUGE = 1e300
"""Values are held within this, so that the distance between two is finite."""


@dataclass(frozen=True)
class Series:
    """A point that is not finite is left out."""

    xs: ArrayLike
    ys: ArrayLike
    kind: Literal["dots", "marks", "line", "steps"] = "dots"
    style: str = ACCENT
    label: str = ""
    dashed: bool = False

    def points(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        xs, ys = np.asarray(self.xs, dtype=float), np.asarray(self.ys, dtype=float)
        finite = np.isfinite(xs) & np.isfinite(ys)
        return xs[finite].clip(-_HUGE, _HUGE), ys[finite].clip(-_HUGE, _HUGE)


class Plot(Pane):
    series: Sequence[Series] = ()
    x_span: Span | None = None
    y_span: Span | None = None
    x_label: Callable[[float], str] | None = None

    def show(
        self,
        series: Sequence[Series],
        *,
        x_span: Span | None = None,
        y_span: Span | None = None,
        x_label: Callable[[float], str] | None = None,
    ) -> None:
        """Later series are drawn over earlier ones. A span that is not given is that of the data."""
        self.series, self.x_span, self.y_span, self.x_label = series, x_span, y_span, x_label
        self.redraw()

    def footnote(self) -> Text:
        signs = {"dots": "⠡⠂", "marks": "⠶", "line": "⠤⠤", "steps": "⠤⠒"}
        named = [each for each in self.series if each.label]
        legend = [line(("⠂⠂" if each.dashed else signs[each.kind], each.style), " ", each.label) for each in named]
        return joined([*legend, self.note], "  ")

    def draw(self, width: int, height: int) -> list[Text]:
        drawn = [(each, xs, ys) for each in self.series for xs, ys in [each.points()] if len(xs)]
        if not drawn or height < 3:
            return []
        left, right = _widened(self.x_span or _extent([xs for _, xs, _ in drawn]))
        low, high = _widened(self.y_span or _extent([ys for _, _, ys in drawn]))
        rows = height - 1
        ticks = _ticks(low, high, max(2, min(8, rows // 2)))
        labels = {int((high - at) / (high - low) * (4 * rows - 1) + 0.5) // 4: label for at, label in ticks}
        gutter = max(map(len, labels.values()), default=0)
        canvas = Canvas(max(1, width - gutter - 1), rows)
        for each, xs, ys in drawn:
            with np.errstate(over="ignore"):
                xs, ys = (xs - left) / (right - left), (ys - low) / (high - low)
            if each.kind == "steps":
                xs, ys = np.append(xs[0], np.repeat(xs[1:], 2)), np.repeat(ys, 2)[:-1]
            if each.kind == "marks":
                canvas.marks(xs, ys, each.style)
            elif each.kind == "dots":
                canvas.dots(xs, ys, each.style)
            else:
                canvas.dots(*canvas.trace(xs, ys, 2 if each.dashed else 0.9), each.style)
        lines = [
            line((labels.get(y, "").rjust(gutter) + "│┤"[y in labels], FAINT), row)
            for y, row in enumerate(canvas.lines())
        ]
        return [*lines, line((" " * gutter + self._axis(left, right, canvas.width + 1), FAINT))]

    def _axis(self, left: float, right: float, width: int) -> str:
        axis = ""
        for at, label in _ticks(left, right, max(2, width // 12)):
            label = self.x_label(at) if self.x_label else label
            middle = 1 + round((at - left) / (right - left) * (width - 2))
            start = min(max(0, middle - len(label) // 2), width - len(label))
            if label and (not axis or start > len(axis)):
                axis = axis.ljust(start) + label
        return axis


def _extent(arrays: list[NDArray[np.float64]]) -> Span:
    return min(float(each.min()) for each in arrays), max(float(each.max()) for each in arrays)


def _widened(span: Span) -> Span:
    low, high = np.clip(span, -_HUGE, _HUGE).tolist()
    if high - low > max(abs(high) * 1e-13, 1 / _HUGE):
        return low, high
    margin = max(abs(low) / 20, 1 / _HUGE) if low else 1
    return low - margin, high + margin


def _ticks(low: float, high: float, most: int) -> list[tuple[float, str]]:
    """Round values, each with just enough digits."""
    power = math.floor(math.log10((high - low) / most))
    step = next(each * 10.0**power for each in (1, 2, 5, 10) if (high - low) / (each * 10.0**power) <= most + 0.5)
    values = [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
    places, size = max(0, -math.floor(math.log10(step) + 1e-9)), max(abs(low), abs(high))
    digits = max(1, math.floor(math.log10(size)) - power + 1)
    return [(each, f"{each:,.{places}f}" if 1e-4 <= size < 1e8 else f"{each:.{digits}g}") for each in values]


def whole(value: float) -> str:
    """An `x_label` for an axis that counts."""
    return f"{value:,.0f}" if value == round(value) else ""

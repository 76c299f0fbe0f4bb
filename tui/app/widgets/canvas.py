"""Drawing in Braille dots, two across and four down to a character."""

from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike
from rich.text import Text

_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


class Canvas:
    """Places run from 0 to 1, rightwards and upwards. A character shows only the last layer that touched it."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._codes = np.zeros((height, width), dtype=int)
        self._layers = np.zeros((height, width), dtype=int)
        self._styles = [""]

    def dots(self, xs: ArrayLike, ys: ArrayLike, style: str = "") -> None:
        across, down = 2 * self.width, 4 * self.height
        # What lies outside lands on a border, which is then cut away.
        x = np.rint(np.asarray(xs) * (across - 1)).clip(-1, across)
        y = np.rint((1 - np.asarray(ys)) * (down - 1)).clip(-1, down)
        bordered = np.zeros((down + 2, across + 2), dtype=bool)
        bordered.put(((y + 1) * (across + 2) + x + 1).astype(np.intp), True)
        lit = bordered[1:-1, 1:-1]
        codes = np.einsum("hawb,ab->hw", lit.reshape(self.height, 4, self.width, 2), _BITS)
        self._codes[codes > 0] = codes[codes > 0]
        self._layers[codes > 0] = len(self._styles)
        self._styles.append(style)

    def marks(self, xs: ArrayLike, ys: ArrayLike, style: str = "") -> None:
        """A square of four dots at each place."""
        across, down = 2 * self.width - 1, 4 * self.height - 1
        x, y = np.minimum(np.multiply(xs, across), across - 1), np.minimum(np.multiply(ys, down), down - 1)
        self.dots(np.add.outer(x.round(), [0, 0, 1, 1]) / across, np.add.outer(y.round(), [0, 1, 0, 1]) / down, style)

    def trace(self, xs: ArrayLike, ys: ArrayLike, apart: float = 0.9) -> tuple[ArrayLike, ArrayLike]:
        """The dots of a line through the places, that many dots apart."""
        x, y = np.clip(xs, -1, 2), np.clip(ys, -1, 2)
        steps = np.maximum(np.abs(np.diff(x)) * 2 * self.width, np.abs(np.diff(y)) * 4 * self.height)
        along = np.concatenate(([0], np.cumsum(steps)))
        spaced = np.append(np.arange(0, along[-1], apart), along[-1])
        return np.interp(spaced, along, x), np.interp(spaced, along, y)

    def lines(self) -> list[Text]:
        rows = []
        for codes, layers in zip(self._codes.tolist(), self._layers.tolist(), strict=True):
            row, start = Text("".join(chr(0x2800 + code) if code else " " for code in codes)), 0
            # Blanks between two stretches of one layer take its style, which saves escape sequences.
            lit = [(index, layer) for index, layer in enumerate(layers) if layer]
            for layer, stretch in groupby(lit, key=lambda each: each[1]):
                end = list(stretch)[-1][0] + 1
                row.stylize(self._styles[layer], start, end)
                start = end
            rows.append(row)
        return rows

"""A task's picture of a result: circles, rectangles and lines in a box."""

from typing import Annotated, Any

import msgspec
import numpy as np
from rich.text import Text

from .canvas import Canvas
from .lines import line
from .panes import Pane
from .theme import ACCENT, FAINT

_Number = Annotated[float, msgspec.Meta(ge=-1e100, le=1e100)]
_Four = tuple[_Number, _Number, _Number, _Number]
_TURN = np.linspace(0, 2 * np.pi, 49)


class Picture(msgspec.Struct, frozen=True):
    box: _Four = (0, 0, 1, 1)
    circles: list[tuple[_Number, _Number, _Number]] = []
    rects: list[_Four] = []
    lines: list[_Four] = []


def _draw(given: Any, width: int, height: int) -> list[Text]:
    """As large as fits, undistorted: a character is about twice as high as it is wide."""
    try:
        picture = msgspec.convert(given, Picture)
    except msgspec.ValidationError as error:
        return [line(("The checker's picture cannot be drawn:", FAINT)), line((str(error), FAINT))]
    left, bottom, right, top = picture.box
    across, up = right - left, top - bottom
    if min(across, up) < 1e-100:
        return [line(("The checker's picture has an empty box.", FAINT))]
    scale = min(width / across, 2 * height / up)
    canvas = Canvas(max(1, round(across * scale)), max(1, round(up * scale / 2)))
    outlines = [
        _rectangle(left, bottom, across, up),
        *((x + r * np.cos(_TURN), y + r * np.sin(_TURN)) for x, y, r in picture.circles),
        *(_rectangle(*each) for each in picture.rects),
        *(((x, to_x), (y, to_y)) for x, y, to_x, to_y in picture.lines),
    ]
    traced = [canvas.trace((np.array(xs) - left) / across, (np.array(ys) - bottom) / up) for xs, ys in outlines]
    canvas.dots(np.concatenate([xs for xs, _ in traced]), np.concatenate([ys for _, ys in traced]), ACCENT)
    margin = " " * ((width - canvas.width) // 2)
    return [Text()] * ((height - canvas.height) // 2) + [line(margin, row) for row in canvas.lines()]


def _rectangle(x: float, y: float, width: float, height: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    return (x, x + width, x + width, x, x), (y, y, y + height, y + height, y)


class PicturePane(Pane):
    """It is hidden while there is no picture."""

    _picture: Any = None
    _drawn: tuple[object, list[Text]] = (None, [])

    def show(self, picture: Any) -> None:
        self._picture = picture
        self.set_class(not picture, "hidden")
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if self._drawn[0] != (wanted := (self._picture, width, height)):
            self._drawn = wanted, _draw(*wanted) if self._picture else []
        return self._drawn[1]

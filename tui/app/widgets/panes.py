"""Widgets that draw their own lines: only those in sight, and only those that changed reach the terminal."""

from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.color import TRANSPARENT
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from ...text import literal
from .keys import key
from .lines import Part, fit, line
from .theme import ACCENT, FAINT, STRONG


class Drawn(Widget):
    """A subclass gives `paint`, and `redraw` is called when what it shows has changed."""

    ALLOW_SELECT = False
    _painted: Sequence[Text] = ()
    _strips: Sequence[Strip] = ()
    _painted_at: Size | None = None

    def paint(self, width: int, height: int) -> Sequence[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        if self.is_mounted and self._painted_at == self.size and self._visible():
            for y in self._repaint():
                self.refresh(Region(0, y, self.size.width, 1))
        else:  # It is hidden, or about to be laid out, and is painted when it is next seen.
            self._painted_at = None
            self.refresh()

    def _visible(self) -> bool:
        return all(node.display for node in self.ancestors_with_self)

    def _repaint(self) -> list[int]:
        """Returns the rows that changed."""
        width, height = size = self.size
        known = dict(enumerate(zip(self._painted, self._strips, strict=True))) if self._painted_at == size else {}
        self._painted_at, self._painted = size, self.paint(width, height) if width > 8 else ()
        changed = [y for y, each in enumerate(self._painted) if y not in known or known[y][0] != each]
        self._strips = [
            self._strip(each, width) if y in changed else known[y][1] for y, each in enumerate(self._painted)
        ]
        return changed

    def _strip(self, content: Text, width: int) -> Strip:
        segments = content.render(self.app.console)
        strip = Strip(Segment(literal(each.text), each.style or Style()) for each in segments if each.text)
        for each in self.get_line_filters():
            strip = strip.apply_filter(each, TRANSPARENT)
        return strip.adjust_cell_length(width, Style()).simplify()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._painted_at != self.size:
            self._repaint()
        blank = Strip.blank(crop.width, Style())
        return [self._strips[y].crop(*crop.column_span) if y < len(self._strips) else blank for y in crop.line_range]


class Pane(Drawn, can_focus=True):
    """A titled box. A subclass gives `draw`."""

    ALLOW_MAXIMIZE = True
    DEFAULT_CSS = "Pane { width: 1fr; height: 1fr; }"

    def __init__(self, title: Part = "", *, empty: str = "", id: str | None = None, classes: str = "") -> None:
        super().__init__(id=id, classes=classes)
        self.title = title
        self.note: Part = ""
        """Shown in the lower border."""
        self.empty = empty
        """What to say when there is nothing to show."""

    def draw(self, width: int, height: int) -> Sequence[Text]:
        """The lines inside the box."""
        raise NotImplementedError

    def thumb(self, height: int) -> range:
        """The rows of the right border that show where in its content the pane is."""
        return range(0)

    def footnote(self) -> Text:
        return line(self.note)

    def paint(self, width: int, height: int) -> list[Text]:
        inner, rows = width - 4, max(0, height - 2)
        body = list(self.draw(inner, rows))[:rows] or list(line((self.empty, FAINT)).wrap(self.app.console, inner))
        edge, thumb = ACCENT if self.has_focus else FAINT, self.thumb(rows)
        emphasis = f"{STRONG} {ACCENT}" if self.has_focus else STRONG
        title = line((self.title, emphasis) if isinstance(self.title, str) else self.title)
        top, bottom = _border_label(title, width - 3), _border_label(self.footnote(), width - 3)
        return [
            line(("╭─", edge), top, ("─" * (width - 3 - top.cell_len) + "╮", edge)),
            *(
                line(
                    ("│ ", edge), fit(body[y] if y < len(body) else Text(), inner), (" ┃" if y in thumb else " │", edge)
                )
                for y in range(rows)
            ),
            line(("╰" + "─" * (width - 3 - bottom.cell_len), edge), bottom, ("─╯", edge)),
        ]

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.redraw()

    def on_hide(self) -> None:
        if self.is_maximized:  # Or else the screen would be blank.
            self.screen.minimize()


def _border_label(label: Text, room: int) -> Text:
    return line(" ", fit(label, min(label.cell_len, room - 2)), " ") if label else label


class Scrolling(Pane):
    """A pane with more rows than fit. A subclass gives `move`, and keeps `top` and `length` true."""

    BINDINGS = [
        key("j,down", "move(1)", "down", "Down", show=False, group="Move"),
        key("k,up", "move(-1)", "up", "Up", show=False, group="Move"),
        key("pagedown,ctrl+d", "page(1)", "page down", "A page down", show=False, group="Move"),
        key("pageup,ctrl+u", "page(-1)", "page up", "A page up", show=False, group="Move"),
        key("g,home", "end(-1)", "top", "To the top", show=False, group="Move"),
        key("G,end", "end(1)", "bottom", "To the bottom", show=False, group="Move"),
    ]
    top = 0
    length = 0
    page = 1
    """How many rows are in sight."""

    def action_move(self, rows: int) -> None:
        raise NotImplementedError

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self.page - 1))

    def action_end(self, direction: int) -> None:
        self.action_move(direction * self.length)

    def thumb(self, height: int) -> range:
        if self.length <= self.page:
            return range(0)
        size = max(1, height * self.page // self.length)
        start = round((height - size) * self.top / (self.length - self.page))
        return range(start, start + size)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.action_move(3)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.action_move(-3)

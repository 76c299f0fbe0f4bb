"""A pane of rows in columns, with a cursor. Only the rows in sight are ever formatted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rich.text import Text
from textual import events

from ... import text
from .keys import key
from .lines import Part, fit, line
from .panes import Scrolling
from .theme import CURSOR, FAINT, STRONG

Cell = Part | int | float | None
_GAP = "  "
_MAX_CELL = 400


@dataclass(frozen=True)
class Column:
    name: str
    right: bool = False
    """Aligned to the right, as numbers should be."""
    flexible: bool = False
    """It takes the room that the others leave."""
    optional: bool = False
    """It is left out of a narrow pane, the last such column first."""
    max_width: int = 40


def cell_text(cell: Cell) -> Text:
    if isinstance(cell, str):
        return line(text.one_line(cell[:_MAX_CELL]))
    if isinstance(cell, float):
        return line(text.score(cell))
    return line("" if cell is None else str(cell) if isinstance(cell, int) else cell)


class Rows(Scrolling):
    """`cells` turns a row into its cells, and `identity` into what the cursor stays on while the rows change."""

    BINDINGS = [key("enter", "choose", "open", "Open the row under the cursor")]

    def __init__(
        self,
        title: Part,
        columns: Sequence[Column | str],
        *,
        cells: Callable[[Any], Sequence[Cell]] = lambda row: row,
        identity: Callable[[Any], object] | None = None,
        moved: Callable[[Any], object] | None = None,
        chosen: Callable[[Any], object] | None = None,
        follow: bool = False,
        empty: str = "",
        id: str | None = None,
        classes: str = "",
    ) -> None:
        super().__init__(title, empty=empty, id=id, classes=classes)
        self.cells, self.identity, self.moved, self.chosen = cells, identity, moved, chosen
        self.follow = follow
        """Whether a cursor on the last row stays on the last row."""
        self.rows: Sequence[Any] = ()
        self.cursor = 0
        self.set_columns(columns)

    def set_columns(self, columns: Sequence[Column | str]) -> None:
        self.columns = [Column(each) if isinstance(each, str) else each for each in columns]
        self.first_column = 0
        self._widths = [0] * len(columns)

    @property
    def current(self) -> Any:
        """The row under the cursor, or None."""
        return self.rows[self.cursor] if self.cursor < len(self.rows) else None

    def show(self, rows: Sequence[Any], cursor: int | None = None) -> None:
        if cursor is None:
            cursor = self._place_in(rows)
            self.top += cursor - self.cursor
        self.rows, self.length = rows, len(rows)
        self.cursor = max(0, min(cursor, len(rows) - 1))
        self.redraw()

    def _place_in(self, rows: Sequence[Any]) -> int:
        if self.follow and self.cursor >= self.length - 1:
            return len(rows) - 1
        if self.identity is None or self.current is None:
            return self.cursor
        wanted = self.identity(self.current)
        if self.cursor < len(rows) and self.identity(rows[self.cursor]) == wanted:
            return self.cursor
        return next((index for index, row in enumerate(rows) if self.identity(row) == wanted), self.cursor)

    def headings(self) -> list[str]:
        return [column.name for column in self.columns]

    def draw(self, width: int, height: int) -> list[Text]:
        if not self.rows:
            return []
        headed = any(self.headings())
        self.page = max(1, height - headed)
        margin = min(2, (self.page - 1) // 2)
        self.top = min(max(self.top, self.cursor - self.page + 1 + margin), self.cursor - margin)
        self.top = max(0, min(self.top, len(self.rows) - self.page))
        table = [[cell_text(cell) for cell in self.cells(row)] for row in self.rows[self.top : self.top + self.page]]
        head = [line((name, FAINT)) for name in self.headings()]
        widths = self._layout(head, table, width)
        lines = [
            Text(_GAP).join(fit(row[index], each, self.columns[index].right) for index, each in widths.items())
            for row in [head] * headed + table
        ]
        at = self.cursor - self.top + headed
        if self.has_focus or not self.can_focus:
            lines[at] = line((fit(lines[at], width).plain, CURSOR))
        else:
            lines[at].stylize(STRONG)
        return lines

    def _layout(self, head: list[Text], table: list[list[Text]], width: int) -> dict[int, int]:
        """The width of each column that is shown. None shrinks again, so that scrolling does not shake them."""
        widths = {}
        for index, column in list(enumerate(self.columns))[self.first_column :]:
            self._widths[index] = max(self._widths[index], *(row[index].cell_len for row in table))
            if self._widths[index] or not column.optional:
                wanted = max(self._widths[index], head[index].cell_len)
                widths[index] = min(wanted, 11 if column.flexible else column.max_width)

        def spare() -> int:
            return width - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

        for index in reversed(list(widths)):
            if spare() < 0 and self.columns[index].optional:
                del widths[index]
        flexible = sorted((each for each in widths if self.columns[each].flexible), key=self._widths.__getitem__)
        for served, index in enumerate(flexible):
            share = max(0, spare()) // (len(flexible) - served)
            widths[index] = max(widths[index], min(self._widths[index], widths[index] + share))
        return widths

    def footnote(self) -> Text:
        place = f"{self.cursor + 1:,} of {self.length:,}" if self.length > self.page else ""
        return line(self.note or (place, FAINT))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "choose" or self.chosen is not None

    def action_move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, len(self.rows) - 1))
        if self.moved and self.rows:
            self.moved(self.current)
        self.redraw()

    def action_choose(self) -> None:
        if self.chosen and self.rows:
            self.chosen(self.current)

    def on_click(self, event: events.Click) -> None:
        row = event.y - 1 - any(self.headings())
        if 0 <= row < self.page and event.chain == 1:
            self.action_move(self.top + row - self.cursor)
        elif event.chain > 1:
            self.action_choose()

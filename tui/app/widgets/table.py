"""Rows that the user can sort, filter and scroll sideways."""

from collections.abc import Sequence
from typing import Any

from rich.text import Text

from .dialogs import ask
from .keys import key
from .lines import joined
from .rows import Cell, Column, Rows, cell_text
from .theme import WARN


class Table(Rows):
    BINDINGS = [
        key("slash", "filter", "filter", "Keep the rows that have all of some words"),
        key("escape", "unfilter", "clear", "Clear the filter"),
        key("s", "sort", "sort", "Sort by the next column"),
        key("r", "reverse", "reverse", "Reverse the order", show=False),
        key("l,right", "shift(1)", "right", "A column to the right", show=False, group="Move"),
        key("h,left", "shift(-1)", "left", "A column to the left", show=False, group="Move"),
    ]
    _given: Sequence[Any] = ()
    _words = ""

    def set_columns(self, columns: Sequence[Column | str]) -> None:
        super().set_columns(columns)
        self._sorted_by = -1
        self._descending = False

    def show(self, rows: Sequence[Any], cursor: int | None = None) -> None:
        self._given = rows
        if words := self._words.lower().split():
            rows = [row for row in rows if all(word in self._searched(row) for word in words)]
        if self._sorted_by >= 0:
            rows = sorted(rows, key=lambda row: _order(self.cells(row)[self._sorted_by], self._descending))
        super().show(rows[::-1] if self._descending else rows, cursor)

    def _searched(self, row: Any) -> str:
        return " ".join(cell if isinstance(cell, str) else cell_text(cell).plain for cell in self.cells(row)).lower()

    def draw(self, width: int, height: int) -> list[Text]:
        hidden = self._given and not self.rows
        return [Text("No row matches. Esc clears the filter.")] if hidden else super().draw(width, height)

    def headings(self) -> list[str]:
        arrow = "↓" if self._descending else "↑"
        return [name + arrow * (index == self._sorted_by) for index, name in enumerate(super().headings())]

    def footnote(self) -> Text:
        return joined([(f"/{self._words}" * bool(self._words), WARN), super().footnote()])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._words) if action == "unfilter" else super().check_action(action, parameters)

    def action_filter(self) -> None:
        ask(self, "Filter", self._filter, self._words)

    def action_unfilter(self) -> None:
        self._filter("")

    def _filter(self, words: str) -> None:
        self._words = words
        self._rearrange()
        self.refresh_bindings()

    def action_sort(self) -> None:
        self._sorted_by = (self._sorted_by + 2) % (len(self.columns) + 1) - 1
        self._rearrange()

    def action_reverse(self) -> None:
        self._descending = not self._descending
        self._rearrange()

    def _rearrange(self) -> None:
        self.show(self._given, 0)
        self.action_move(0)

    def action_shift(self, columns: int) -> None:
        self.first_column = max(0, min(self.first_column + columns, len(self.columns) - 1))
        self.redraw()


class Sorted(Text):
    """A cell that shows one thing and sorts by another, as `3m20s` does by 200."""

    def __init__(self, shown: Text, value: float | str) -> None:
        super().__init__(shown.plain, shown.style, spans=list(shown.spans))
        self.value = value


def _order(cell: Cell, descending: bool) -> tuple[int, float, str]:
    """Numbers, then words. Empty cells end up last either way."""
    cell = cell.value if isinstance(cell, Sorted) else cell
    if isinstance(cell, int | float):
        return 0, cell, ""
    words = cell_text(cell).plain.lower()
    return (1 if words else -1 if descending else 2), 0, words

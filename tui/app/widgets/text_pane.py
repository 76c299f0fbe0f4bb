"""A pane of text that wraps, scrolls and can be searched."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from .keys import key
from .lines import Labelled, Line, Part, joined, line, plain
from .panes import Scrolling
from .theme import FOUND, WARN


class TextPane(Scrolling):
    BINDINGS = [
        key("slash", "find", "find", "Find text in this pane", show=False),
        key("n", "next(1)", "next", "The next match"),
        key("N", "next(-1)", "previous", "The match before", show=False),
        key("escape", "clear", "clear", "Clear the search"),
    ]
    lines: Sequence[Line] = ()
    follow = False
    """Whether a reader at the end stays at the end as the text grows."""
    _subject: object = None
    _wrapped: Sequence[Text] = ()
    _wrapped_to = 0
    _search = ""
    _matches: Sequence[int] = ()
    _match = -1
    _step = 0
    """The direction of a move to the next match, which is made once the lines are laid out."""

    def __init__(
        self,
        title: Part = "",
        *,
        max_rows: int | None = None,
        empty: str = "",
        id: str | None = None,
        classes: str = "",
    ) -> None:
        """Given `max_rows`, it is as high as its text needs, up to that many rows."""
        super().__init__(title, empty=empty, id=id, classes=classes)
        self.max_rows = max_rows

    def show(self, lines: Sequence[Line], subject: object = None) -> None:
        """The reader keeps their place for as long as `subject` stays the same."""
        if subject != self._subject:
            self._subject, self.top, self.length, self._match = subject, 0, 0, -1
        if lines != self.lines:
            self.lines, self._wrapped_to = lines, 0
        self.redraw()

    def _rows_at(self, width: int) -> int:
        if width != self._wrapped_to:
            self._wrapped, self._wrapped_to = [row for each in self.lines for row in self._wrap(each, width)], width
            rows = enumerate(self._wrapped if self._search else ())
            self._matches = [index for index, row in rows if any(span.style == FOUND for span in row.spans)]
        return len(self._wrapped)

    def draw(self, width: int, height: int) -> list[Text]:
        at_end = self.follow and self.top >= self.length - self.page
        self.length, self.page = self._rows_at(width), height
        self.top = self.length if at_end else self.top
        if self.max_rows:
            self.styles.height = 2 + max(1, min(self.length, self.max_rows))
        if self._step and (matches := self._matches[:: self._step]):
            self._match = next((each for each in matches if (each - self._match) * self._step > 0), matches[0])
            self.top = self._match - height // 3
        self._step, self.top = 0, max(0, min(self.top, self.length - height))
        return list(self._wrapped[self.top : self.top + height])

    def _wrap(self, content: Line, width: int) -> Iterator[Text]:
        label, words = content if isinstance(content, Labelled) else (Text(), content)
        room = max(1, width - label.cell_len)
        for body in map(self._marked, (plain(words) or [Text()]) if isinstance(words, str) else [words]):
            for index, row in enumerate([body] if body.cell_len <= room else body.wrap(self.app.console, room)):
                yield line(" " * label.cell_len if index else self._marked(label), row)

    def _marked(self, content: Text) -> Text:
        """Before it is wrapped, so that a match may run over the end of a row."""
        if self._search:
            content = content.copy()
            content.highlight_words([self._search], FOUND, case_sensitive=False)
        return content

    def footnote(self) -> Text:
        found = f"/{self._search}: {len(self._matches) or 'not'} found" if self._search else ""
        return joined([(found, WARN), self.note])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._search) or action not in ("next", "clear")

    def action_move(self, rows: int) -> None:
        self.top += rows
        self.redraw()

    def action_find(self) -> None:
        from .dialogs import ask  # Dialogs are made of these panes.

        ask(self, "Find", self.find, self._search)

    def action_clear(self) -> None:
        self.find("")

    def find(self, words: str) -> None:
        self._search, self._match, self._wrapped_to = words, self.top - 1, 0
        self.action_next(1)
        self.refresh_bindings()

    def action_next(self, direction: int) -> None:
        self._step = direction
        self.redraw()

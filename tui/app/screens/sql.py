"""The SQL screen."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import TextArea

from ....engine.errors import InputError
from ....eventlog.query import Table as Result
from ... import text
from ..data.moment import Moment
from ..data.queries import user_query
from ..data.saved_queries import SCHEMA, bundled_queries, save_query, user_file, user_queries
from ..widgets.dialogs import Page, ask
from ..widgets.keys import key
from ..widgets.lines import Line, fields, joined
from ..widgets.rows import Cell, Column, Rows
from ..widgets.table import Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import FAINT
from .loader import SLOW, Loader
from .view import View

MAX_ROWS = 5000


class Editor(TextArea):
    BINDINGS = [
        key("enter", "run", "run", "Run the query"),
        key("escape", "leave", "done", "Leave the editor"),
        key("ctrl+j,shift+enter", "break_line", "new line", "Start a new line"),
    ]

    async def _on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            event.prevent_default().stop()
            self.action_run()

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = text.literal(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def action_run(self) -> None:
        self.query_ancestor(Sql).action_run()
        self.action_leave()

    def action_leave(self) -> None:
        self.query_ancestor(Sql).results.focus()

    def action_break_line(self) -> None:
        self.insert("\n")


class Sql(View):
    """Read-only SQL on the log, as it was at the timeline's place. `:run` stands for this run's name. A query
    is run again as the run goes on. The last saved query lists the views and their columns.
    """

    title, digit = "SQL", "5"
    BINDINGS = [
        key("escape", "cancel", "cancel", "Cancel the query"),
        key("e", "edit", "edit", "Edit the query"),
        key("ctrl+r", "run", "run again", "Run the query again"),
        key("ctrl+s", "save", "save", "Save the query under a title"),
        Binding("ctrl+c", "cancel", priority=True),
    ]
    DEFAULT_CSS = """
    Sql #top { height: 35%; min-height: 7; max-height: 14; }
    Sql #saved { width: 38%; max-width: 56; }
    Sql Editor, Sql Editor:ansi {
        height: 1fr; border: round ansi_bright_black; padding: 0 1; scrollbar-size: 0 0;
        border-title-color: ansi_default; border-title-style: bold;
    }
    Sql Editor:focus, Sql Editor:ansi:focus { border: heavy ansi_cyan; }
    Sql #row { height: 30%; }
    Sql #row.roomy { height: 50%; }
    """
    _sql = ""
    """The query whose result is shown."""
    _table: Result | None = None

    def compose(self) -> ComposeResult:
        self._loader = Loader[Result](self)
        self.saved = Rows(
            "Saved queries",
            [Column("", flexible=True)],
            cells=lambda pair: pair[:1],
            moved=self._load,
            chosen=self._run_saved,
            id="saved",
        )
        self.editor = Editor(highlight_cursor_line=False)
        self.editor.border_title, self.editor.cursor_blink = "Query", False
        self.results = Table("Result", [], cells=_cells, moved=self._detail, chosen=self._open_row)
        self.row = TextPane("Row", id="row", classes="tall-only")
        yield Horizontal(self.saved, self.editor, id="top")
        yield from (self.results, self.row)

    def show(self, moment: Moment) -> None:
        if not self.saved.rows:
            self._list_saved()
            self._load(self.saved.current)
            self._sql = self.editor.text
        if self._sql:
            read = partial(user_query, moment.log, self._sql, moment.name, moment.target, MAX_ROWS + 1)
            if table := self._loader.get(read, key=moment.target, version=moment.goal):
                self._fill(table)
            elif self._loader.busy:
                self._say("Running… Esc cancels.")
            else:
                self._sql = ""
                self._say(self._loader.error)
        self.refresh_bindings()

    def _list_saved(self) -> None:
        try:
            own = user_queries()
        except InputError as error:
            own = {}
            self.frame.show_error(error)
        self.saved.show(list((bundled_queries() | own | SCHEMA).items()))

    def _load(self, saved: tuple[str, str]) -> None:
        self.editor.load_text(text.literal(saved[1]))

    def _run_saved(self, saved: tuple[str, str]) -> None:
        self._load(saved)
        self.action_run()

    def action_run(self) -> None:
        self.results.set_columns([])
        self._loader.reset()
        self._sql = self.editor.text or " "
        self.refill()

    def _say(self, words: str) -> None:
        self.results.empty, self.results.note, self._table = words, "", None
        self.results.show([])
        self.row.show([])

    def _fill(self, table: Result) -> None:
        rows, results = table.rows[:MAX_ROWS], self.results
        if table.columns != [each.name for each in results.columns]:
            numeric = [any(isinstance(row[i], int | float) for row in rows[:50]) for i in range(len(table.columns))]
            results.set_columns(
                [Column(name, right, not right) for name, right in zip(table.columns, numeric, strict=True)]
            )
        count = f"the first {MAX_ROWS:,} rows" if len(table.rows) > MAX_ROWS else text.counted(len(rows), "row")
        took = text.duration(self._loader.seconds) * (self._loader.seconds > SLOW)
        results.empty, results.note = "No rows.", joined([self._loader.note, (count, FAINT), (took, FAINT)])
        if table is not self._table:
            self._table = table
            self.row.set_class(len(rows) < 6, "roomy")
            results.show(rows)
            self._detail(results.current)
        results.redraw()

    def _details(self, row: Sequence[Any]) -> list[Line]:
        values = zip(self.results.columns, _cells(row), row, strict=True)
        return fields((column.name, "NULL" if raw is None else str(cell)) for column, cell, raw in values)

    def _detail(self, row: Sequence[Any] | None) -> None:
        self.row.show(self._details(row) if row else [], self.results.cursor)

    def _open_row(self, row: Sequence[Any]) -> None:
        self.app.push_screen(Page("Row", self._details(row)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._loader.busy if action == "cancel" else True

    def action_cancel(self) -> None:
        self._loader.reset()
        self._sql = ""
        self._say("Cancelled.")
        self.refresh_bindings()

    def action_edit(self) -> None:
        self.editor.focus()

    def action_save(self) -> None:
        def save(title: str) -> None:
            save_query(title, self.editor.text)
            self._list_saved()
            self.frame.flash(f"Saved in {user_file()}")

        ask(self, "Save the query as", save)


def _cells(row: Sequence[Any]) -> list[Cell]:
    return [f"<{len(each)} bytes>" if isinstance(each, bytes) else each for each in row]

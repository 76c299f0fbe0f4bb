"""The SQL screen."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from threading import Event
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import TextArea

from ....engine.errors import InputError
from ....eventlog import query as queries
from ....eventlog.errors import LogError
from ... import text
from ..data.moment import Moment
from ..data.saved import bundled_queries, own_file, own_queries, save_query
from ..widgets.dialogs import Page, ask
from ..widgets.keys import key
from ..widgets.lines import Line, fields, joined
from ..widgets.rows import Cell, Column, Rows
from ..widgets.table import Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import FAINT, WARN
from .view import View

MOST_ROWS = 5000
QUICK = 0.2
"""A query that took less than these seconds is run again as a live run goes on."""


class Editor(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [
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
    """Read-only SQL on the log, as it was at the timeline's place. `:run` stands for this run's name. A quick query
    is run again as the run goes on. The last saved query lists the views and their columns.
    """

    title, digit = "SQL", "5"
    BINDINGS: ClassVar[list[BindingType]] = [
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
    _cancel: Event | None = None
    """Set it to end the query that is running."""
    _asked = ""
    _asked_at = 0
    _asked_in_past = False
    _took = 0.0

    def compose(self) -> ComposeResult:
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
            self.action_run()
        elif self._asked and self._asked_at != moment.goal:
            travelled = (moment.rewound or self._asked_in_past) and not self.frame.speed
            if travelled or (self._took < QUICK and not self._cancel):
                self._start(self._asked)
            elif not self._cancel:
                self.results.note = (f"as of event {self._asked_at}; ctrl+r runs it again", WARN)
                self.results.redraw()

    def _list_saved(self) -> None:
        try:
            own = own_queries()
        except InputError as error:
            own = {}
            self.frame.complain(error)
        self.saved.show(list((bundled_queries() | own | {"Views and their columns": _SCHEMA}).items()))

    def _load(self, saved: tuple[str, str]) -> None:
        self.editor.load_text(text.literal(saved[1]))

    def _run_saved(self, saved: tuple[str, str]) -> None:
        self._load(saved)
        self.action_run()

    def action_run(self) -> None:
        self.results.set_columns([])
        self._say("Running… Esc cancels.")
        self._start(self.editor.text)

    def _start(self, sql: str) -> None:
        if self._cancel:
            self._cancel.set()
        self._cancel, self._asked, self._asked_at = Event(), sql, self.moment.goal
        self._asked_in_past = self.moment.rewound
        if self._took >= QUICK:
            self.results.note = ("running…", WARN)
            self.results.redraw()
        self.run_worker(self._query(sql, self._cancel))
        self.refresh_bindings()

    async def _query(self, sql: str, cancel: Event) -> None:
        moment, began = self.moment, time.monotonic()
        until = moment.target
        run = partial(queries.query, moment.log, sql, {"run": moment.name}, MOST_ROWS + 1, cancel.is_set, until=until)
        outcome: queries.Table | str
        try:
            outcome = await asyncio.to_thread(run)
        except queries.QueryCancelled:
            outcome = "Cancelled."
        except LogError as error:
            outcome = str(error)
        finally:
            cancel.set()  # Also when the app is closing, which would otherwise wait for the thread.
        if cancel is self._cancel:
            self._cancel, self._took = None, time.monotonic() - began
            if isinstance(outcome, str):
                self._asked = ""
                self._say(outcome)
            else:
                self._fill(outcome)
            self.refresh_bindings()
            if self.display:
                self.refill()

    def _say(self, words: str) -> None:
        self.results.empty, self.results.note = words, ""
        self.results.show([])
        self.row.show([])

    def _fill(self, table: queries.Table) -> None:
        rows, results = table.rows[:MOST_ROWS], self.results
        if table.columns != [each.name for each in results.columns]:
            numeric = [any(isinstance(row[i], int | float) for row in rows[:50]) for i in range(len(table.columns))]
            results.set_columns(
                [Column(name, right, not right) for name, right in zip(table.columns, numeric, strict=True)]
            )
        count = f"the first {MOST_ROWS:,} rows" if len(table.rows) > MOST_ROWS else text.counted(len(rows), "row")
        results.empty, results.note = (
            "No rows.",
            joined([(count, FAINT), (text.duration(self._took) * (self._took >= QUICK), FAINT)]),
        )
        self.row.set_class(len(rows) < 6, "roomy")
        results.show(rows)
        self._detail(results.current)

    def _spelled_out(self, row: Sequence[Any]) -> list[Line]:
        values = zip(self.results.columns, _cells(row), row, strict=True)
        return fields((column.name, "NULL" if raw is None else str(cell)) for column, cell, raw in values)

    def _detail(self, row: Sequence[Any] | None) -> None:
        self.row.show(self._spelled_out(row) if row else [], self.results.cursor)

    def _open_row(self, row: Sequence[Any]) -> None:
        self.app.push_screen(Page("Row", self._spelled_out(row)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._cancel is not None if action == "cancel" else True

    def action_cancel(self) -> None:
        if self._cancel:
            self._cancel.set()

    def action_edit(self) -> None:
        self.editor.focus()

    def action_save(self) -> None:
        def save(title: str) -> None:
            save_query(title, self.editor.text)
            self._list_saved()
            self.frame.tell(f"Saved in {own_file()}")

        ask(self, "Save the query as", save)


_SCHEMA = """SELECT m.name, group_concat(c.name, ', ') AS columns
FROM sqlite_master AS m, pragma_table_info(m.name) AS c
WHERE m.type = 'view' OR m.name IN ('events', 'texts')
GROUP BY m.name;"""


def _cells(row: Sequence[Any]) -> list[Cell]:
    return [f"<{len(each)} bytes>" if isinstance(each, bytes) else each for each in row]

"""The Grep screen."""

from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult

from ....engine.reports.grep import Repeated, by_line, grep
from ....eventlog.reader import Log
from ... import text
from ..data.moment import Moment
from ..data.queries import in_thread
from ..widgets.keys import key
from ..widgets.lines import joined, line
from ..widgets.rows import Cell, Column, Rows
from ..widgets.theme import FAINT, FOUND, WARN
from .loader import Loader
from .view import View

_COLUMNS = (Column("run", max_width=20), Column("#", right=True), Column("also"), "in", Column("line", flexible=True))
_TABS = {"program": "Code", "reply": "Reply", "feedback": "Result"}
_CONTEXT = 20


class Grep(View):
    """Where a text was tried, in the programs, plans, replies and feedback of every run. The text is literal, and
    case matters only if it has a capital. Each line is listed once, with the first candidate that had it and how
    many others also did. Enter opens that candidate at the match.
    """

    title, whole_log, tabbed = "Grep", True, False
    BINDINGS = [key("slash", "screen.grep", "search", "Search for another text")]
    text = ""

    def compose(self) -> ComposeResult:
        self._loader = Loader[list[Repeated]](self)
        self.table = Rows("Matches in all runs", _COLUMNS, cells=self._cells, chosen=self._open)
        yield self.table

    def show(self, moment: Moment) -> None:
        self.table.empty, self.table.note, rows = "/ searches every run.", "", None
        if self.text:
            read = partial(in_thread, moment.log, partial(_find, text=self.text))
            rows = self._loader.get(read, version=moment.log.last_seq())
            self.table.empty = "No program, plan, reply or feedback has that text." * (rows is not None)
            count = "" if rows is None else text.counted(len(rows), "line")
            self.table.note = joined([(f"/{self.text}", WARN), self._loader.note, (count, FAINT)])
        self.table.show(rows or [])

    def _cells(self, found: Repeated) -> Sequence[Cell]:
        match, content = found.first, found.first.line.strip()
        start = max(0, content.lower().find(self.text.lower()) - _CONTEXT) if len(content) > 3 * _CONTEXT else 0
        excerpt = line(text.one_line("…" * bool(start) + content[start : start + 400]))
        excerpt.highlight_words([self.text], FOUND, case_sensitive=False)
        return match.run, match.candidate, (f"+{found.others:,}" * bool(found.others), FAINT), match.where, excerpt

    def _open(self, found: Repeated) -> None:
        match = found.first
        if match.candidate is None:
            self.frame.flash("That reply was for a policy, not a candidate. The Events screen has it.", WARN)
        else:
            self.frame.inspect(match.candidate, match.run, find=(_TABS.get(match.where, "Code"), self.text))

    def search(self, text: str) -> None:
        self.text = text
        if self.is_mounted:
            self._loader.reset()
            self.table.set_columns(_COLUMNS)
            self.table.cursor = 0
            self.refill()


def _find(log: Log, text: str) -> list[Repeated]:
    return by_line(grep(log, text, ignore_case=text == text.lower()))

"""The Blame screen."""

from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult

from ....engine.reports.blame import BlameLine, blame
from ..data.moment import Moment
from ..data.queries import in_thread
from ..widgets import describe
from ..widgets.lines import fields, joined, line
from ..widgets.rows import Cell, Column, Rows
from ..widgets.text_pane import TextPane
from ..widgets.theme import BEST, FAINT
from .loader import Loader
from .view import View

_COLUMNS = (
    Column("by", right=True),
    Column("change", right=True),
    Column("line", right=True),
    Column("", flexible=True),
)


class Blame(View):
    """Which ancestor wrote each line of a program, with what plan, and how the score changed. ★ marks a step that
    was a new best. Enter opens the step.
    """

    title, tabbed = "Blame", False
    DEFAULT_CSS = "Blame TextPane { height: 6; }"

    def compose(self) -> ComposeResult:
        self._loader = Loader[list[BlameLine]](self)
        self.table = Rows(
            "Blame", _COLUMNS, cells=self._cells, moved=self._describe, chosen=self.opener(lambda row: row.candidate)
        )
        self.step = TextPane()
        yield from (self.table, self.step)

    def show(self, moment: Moment) -> None:
        run, rows = moment.run, None
        exists = moment.blamed is not None and moment.blamed < len(run.candidates)
        candidate = run.candidates[moment.blamed or 0] if exists else run.best
        self.table.title = f"Blame of #{candidate.id}" if candidate else "Blame"
        self.table.empty, self.table.note = "There is no program yet.", ""
        if candidate and candidate.code:
            read = partial(blame, run=run.name, candidate=candidate.id)
            rows = self._loader.get(partial(in_thread, moment.log, read, moment.target), (candidate, moment.target))
            self.table.empty, self.table.note = "", self._loader.note
        self.table.show(rows or [])
        self._describe(self.table.current)

    def _cells(self, row: BlameLine) -> Sequence[Cell]:
        run = self.moment.run
        return (
            (f"★ {row.candidate}", BEST) if row.new_best else (str(row.candidate), FAINT * (row.gain is None)),
            describe.change_from_parent(run, run.candidates[row.candidate])
            if row.candidate < len(run.candidates)
            else "",
            (str(row.line), FAINT),
            line(row.text[:400]),
        )

    def _describe(self, row: BlameLine | None) -> None:
        self.step.title = f"{row.file}:{row.line}, written by #{row.candidate}" if row else ""
        self.step.show(fields([("Made by", joined([row.operator, row.model])), ("Plan", row.plan)]) if row else [], row)

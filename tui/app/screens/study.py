"""The Study screen."""

from functools import partial

from rich.text import Text
from textual.app import ComposeResult

from ....analysis.studies import has_study
from ....eventlog.listing import RunInfo
from ... import text
from ..data.moment import Moment
from ..data.queries import in_thread
from ..data.studies import Grid, GridRow, Grids
from ..widgets import lines
from ..widgets.keys import key
from ..widgets.lines import line
from ..widgets.rows import Cell, Column
from ..widgets.table import Sorted, Table
from ..widgets.theme import FAINT, STRONG, status_style
from .loader import Loader
from .view import View

_SIGNS = {"finished": "●", "running": "◐", "paused": "◐", "failed": "x"}
_GRID = (
    Column("configuration", max_width=36),
    Column("repeats", max_width=20),
    Column("median, or basins", flexible=True),
    Column("best", right=True, optional=True),
)
_RUNS = (Column("run", flexible=True), Column("status"), Column("best", right=True), Column("cands", right=True))


class Study(View):
    """A study's grid as it is now: a row for each configuration, and a sign for each repeat. ● has finished, ◐ is
    running, ○ was stopped or interrupted, x has failed and · waits. Scores are those of the finished runs. Enter on a
    run shows it in the other screens. Stopping a live run stops its study, and `evolog study --resume` goes on.
    """

    title, whole_log = "Study", True
    BINDINGS = [key("n", "next_study", "next study", "Show the next study in this log")]
    DEFAULT_CSS = "Study #repeats { height: 40%; max-height: 18; }"

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        return has_study(moment.log)

    def compose(self) -> ComposeResult:
        self._study = self.moment.name.rsplit(".", 2)[0]
        self._grids, self._loader = Grids(), Loader[Grid | None](self)
        self.grid = Table(
            "Study",
            _GRID,
            cells=self._cells,
            identity=lambda row: row.cell,
            moved=self._list_repeats,
            chosen=lambda row: self.repeats.focus(),
        )
        self.repeats = Table(
            "Repeats",
            _RUNS,
            cells=self._run_cells,
            identity=lambda run: run[0],
            chosen=lambda run: self.frame.switch(run[0]) if run[1] else None,
            id="repeats",
        )
        yield from (self.grid, self.repeats)

    def show(self, moment: Moment) -> None:
        read = partial(in_thread, moment.log, partial(self._grids.read, name=self._study))
        if grid := self._loader.get(read, self._study, self.frame.redraws):
            study, runs = grid.study, [info for row in grid.rows for _, info in row.runs]
            done = sum(info.status == "finished" for info in runs if info)
            self.grid.title = f"{study.name}: {study.status}, {done} of {text.counted(len(runs), 'run')}"
        self.grid.note = self._loader.note or (grid.study.reason if grid else "")
        self.grid.show(grid.rows if grid else [])
        self._list_repeats(self.grid.current)

    def action_next_study(self) -> None:
        if grid := self._loader.result:
            self._study = grid.next_study
            self.refill()

    def _cells(self, row: GridRow) -> list[Cell]:
        statuses = [info and info.status for _, info in row.runs]
        signs = Text.assemble(
            *((_SIGNS.get(each, "○"), status_style(each)) if each else ("·", FAINT) for each in statuses)
        )
        scores = [info.best_score for _, info in row.runs if info and info.best_score is not None]
        summary = ", ".join(f"{f'{each.runs} near ' * (len(row.basins) > 1)}{each.centre:.5g}" for each in row.basins)
        middle = max(row.basins, key=lambda each: each.runs).centre if row.basins else ""
        return [row.label, signs, Sorted(line(summary), middle), max(scores, key=lambda s: row.sign * s, default=None)]

    def _list_repeats(self, row: GridRow | None) -> None:
        self.repeats.title = row.label if row else "Repeats"
        self.repeats.show(row.runs if row else [])

    def _run_cells(self, run: tuple[str, RunInfo | None]) -> list[Cell]:
        name, info = run
        if info is None:
            return [(f"  {name}", FAINT), ("waiting", FAINT), None, None]
        shown = name == self.moment.name
        named = line("▸ " if shown else "  ", (name, STRONG * shown))
        return [named, lines.status(info.status), info.best_score, info.candidates]

"""The Study screen."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from ....analysis.arms import Setup, labels
from ....analysis.basins import Basin, basin_gap, find_basins
from ....analysis.grid import Study as Recorded
from ....analysis.grid import has_study, read_studies
from ....analysis.traces import read_trace
from ....eventlog.listing import RunInfo, list_runs
from ... import text
from ..data.moment import Moment
from ..widgets import lines
from ..widgets.keys import key
from ..widgets.lines import line
from ..widgets.rows import Cell, Column
from ..widgets.table import Sorted, Table
from ..widgets.theme import FAINT, STRONG, status_style
from .view import View

_SIGNS = {"finished": "●", "running": "◐", "paused": "◐", "failed": "x"}
_GRID = (
    Column("configuration", widest=36),
    Column("repeats", widest=20),
    Column("median, or basins", flexible=True),
    Column("best", right=True, optional=True),
)
_RUNS = (Column("run", flexible=True), Column("status"), Column("best", right=True), Column("cands", right=True))


@dataclass(frozen=True)
class _Row:
    cell: int
    label: str
    runs: list[tuple[str, RunInfo | None]]
    basins: list[Basin]
    sign: int


class Study(View):
    """A study's grid as it is now: a row for each configuration, and a sign for each repeat. ● has finished, ◐ is
    running, ○ was stopped or interrupted, x has failed and · waits. Scores are those of the finished runs. Enter on a
    run shows it in the other screens. Stopping a live run stops its study, and `evolog study --resume` goes on.
    """

    title, whole_log = "Study", True
    BINDINGS: ClassVar[list[BindingType]] = [key("n", "next_study", "next study", "Show the next study in this log")]
    DEFAULT_CSS = "Study #repeats { height: 40%; max-height: 18; }"

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        return has_study(moment.log)

    def compose(self) -> ComposeResult:
        self.shown: str | None = None
        self._trace = cache(lambda run, candidates: read_trace(self.moment.log, run))
        self._gap = lru_cache(64)(lambda runs: basin_gap([self._trace(*each) for each in runs]))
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
        studies = read_studies(moment.log)
        if not studies:
            return
        own = moment.name.rsplit(".", 2)[0]
        self.shown = self.shown or (own if own in studies else next(reversed(studies)))
        study, infos = studies[self.shown], {info.run: info for info in list_runs(moment.log)}
        names = study.all_runs()
        done = sum(name in infos and infos[name].status == "finished" for name in names)
        self.grid.title = f"{study.name}: {study.status}, {done} of {text.counted(len(names), 'run')}"
        self.grid.note = study.reason
        self.grid.show([row for task in range(len(study.plan.tasks)) for row in self._rows(study, task, infos)])
        self._list_repeats(self.grid.current)

    def action_next_study(self) -> None:
        names = list(read_studies(self.moment.log))
        self.shown = names[(names.index(self.shown or names[0]) + 1) % len(names)]
        self.refill()

    def _rows(self, study: Recorded, task: int, infos: dict[str, RunInfo]) -> list[_Row]:
        cells = [number for number, cell in enumerate(study.plan.cells) if cell.task == task]
        setups = {cell: Setup.of(study.configuration(cell)) for cell in cells}
        runs = {cell: [(name, infos.get(name)) for name in study.runs(cell)] for cell in cells}
        done = {cell: [info for _, info in runs[cell] if info and info.status == "finished"] for cell in cells}
        named = labels(setups.values())
        gap = self._gap(tuple((info.run, info.candidates) for each in done.values() for info in each))
        prefix = f"{study.plan.tasks[task].name}: " * (len(study.plan.tasks) > 1)
        return [
            _Row(
                cell,
                prefix + named[setups[cell]],
                runs[cell],
                find_basins((info.best_score for info in done[cell] if info.best_score is not None), gap),
                -1 if study.task(cell).direction == "minimize" else 1,
            )
            for cell in cells
        ]

    def _cells(self, row: _Row) -> list[Cell]:
        statuses = [info and info.status for _, info in row.runs]
        signs = Text.assemble(
            *((_SIGNS.get(each, "○"), status_style(each)) if each else ("·", FAINT) for each in statuses)
        )
        scores = [info.best_score for _, info in row.runs if info and info.best_score is not None]
        summary = ", ".join(f"{f'{each.runs} near ' * (len(row.basins) > 1)}{each.centre:.5g}" for each in row.basins)
        middle = max(row.basins, key=lambda each: each.runs).centre if row.basins else ""
        return [row.label, signs, Sorted(line(summary), middle), max(scores, key=lambda s: row.sign * s, default=None)]

    def _list_repeats(self, row: _Row | None) -> None:
        self.repeats.title = row.label if row else "Repeats"
        self.repeats.show(row.runs if row else [])

    def _run_cells(self, run: tuple[str, RunInfo | None]) -> list[Cell]:
        name, info = run
        if info is None:
            return [(f"  {name}", FAINT), ("waiting", FAINT), None, None]
        shown = name == self.moment.name
        named = line("▸ " if shown else "  ", (name, STRONG * shown))
        return [named, lines.status(info.status), info.best_score, info.candidates]

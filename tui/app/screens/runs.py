"""The Runs screen."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from textual.app import ComposeResult
from textual.containers import Horizontal

from ....engine.settings import Settings
from ... import text
from ..data.moment import Moment
from ..data.runs import RunRow, read_runs
from ..widgets import lines
from ..widgets.gauges import clock
from ..widgets.lines import fields, line
from ..widgets.plot import Plot, Series, whole
from ..widgets.rows import Cell, Column
from ..widgets.table import Sorted, Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import BEST, FAINT, STRONG
from .loader import Loader
from .view import View

_COLUMNS = (
    Column("run", flexible=True),
    Column("status"),
    Column("best", right=True),
    Column("cands", right=True),
    Column("budget", right=True, max_width=18),
    Column("cost", right=True),
    Column("search", optional=True, max_width=16),
    Column("task", optional=True, max_width=20),
    Column("models", optional=True, flexible=True),
    Column("started", optional=True),
)


class Runs(View):
    """Every run in the log, newest first. ▸ is the one that the other screens show, and its row follows the
    timeline. A run whose engine has died is interrupted.
    """

    title, digit, whole_log = "Runs", "0", True
    DEFAULT_CSS = """
    Runs Table { height: auto; min-height: 8; max-height: 60%; }
    Runs Horizontal { height: 1fr; }
    Runs TextPane { max-width: 46; }
    """

    def compose(self) -> ComposeResult:
        self._loader = Loader[list[RunRow]](self)
        self.table = Table(
            "Runs",
            _COLUMNS,
            cells=self._cells,
            identity=lambda row: row.info.run,
            moved=self._preview,
            chosen=lambda row: self.frame.switch(row.info.run),
        )
        self.about, self.plot = TextPane(), Plot("Best score by candidates", empty="Nothing has a score.")
        yield self.table
        yield Horizontal(self.about, self.plot)

    def show(self, moment: Moment) -> None:
        read = partial(read_runs, moment.log, self._loader.result or [])
        rows = [row.as_of(moment) for row in self._loader.get(read, moment.name, self.frame.redraws) or []]
        self.table.title, self.table.note = (
            f"{text.counted(len(rows), 'run')} in {moment.log.path.name}",
            self._loader.note,
        )
        self.table.styles.height = len(rows) + 3
        shown = next((index for index, row in enumerate(rows) if row.info.run == moment.name), 0)
        self.table.show(rows, None if self.table.rows else shown)
        self._preview(self.table.current)

    def to_compare(self) -> tuple[str, str]:
        row = self.table.current
        return (row.info.run, self.moment.name) if row and row.info.run != self.moment.name else super().to_compare()

    def _cells(self, row: RunRow) -> Sequence[Cell]:
        info, shown = row.info, row.info.run == self.moment.name
        cost = text.dollars(row.cost, row.unpriced_calls, row.estimated) if row.calls else "-"
        return (
            Sorted(line("▸ " if shown else "  ", (info.run, STRONG * shown)), info.run),
            lines.status(info.status),
            info.best_score,
            info.candidates,
            "-" if row.imported else _limits(row.settings) or "-",
            Sorted(line(cost), row.cost),
            info.search,
            info.task,
            ", ".join(info.models),
            (_date(info.started), FAINT),
        )

    def _preview(self, row: RunRow | None) -> None:
        if row is None:
            self.about.show([])
            self.plot.show([])
            return
        info = row.info
        best = f"{text.score(info.best_score)}, by #{info.best_candidate}" if info.best_score is not None else None
        self.about.title = info.run
        self.about.show(
            fields([
                ("task", f"{info.task}, to {info.direction}"),
                ("search", info.search),
                ("models", ", ".join(info.models)),
                ("best", best),
                ("fork of", info.forked_from),
                ("started", _date(info.started)),
                ("log", str(self.moment.log.path)),
            ])
        )  # fmt: skip
        xs = list(accumulate((candidate for _, candidate, _ in row.bests), max))
        ys = [score for _, _, score in row.bests]
        steps = Series([*xs, info.candidates - 1], ys + ys[-1:], "steps", BEST)
        self.plot.show([steps] * bool(ys), x_span=(0, max(1, info.candidates - 1)), x_label=whole)


def _limits(settings: Settings) -> str:
    seconds = settings.max_time or settings.proposing_seconds
    limits = (
        settings.candidate_limit is not None and f"{settings.candidate_limit:,}",
        settings.max_evals and f"{settings.max_evals:,} evals",
        settings.max_cost is not None and text.dollars(settings.max_cost),
        seconds and clock(seconds),
    )
    return ", ".join(each for each in limits if isinstance(each, str))


def _date(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(when)) if when else ""

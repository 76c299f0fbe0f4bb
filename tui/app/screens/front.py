"""The Front screen."""

from functools import partial

from textual.app import ComposeResult

from ....engine.state.objectives import objectives_of
from ... import text
from ..data.front import Tradeoffs, tradeoffs
from ..data.moment import Moment
from ..data.queries import on_copy
from ..widgets.keys import key
from ..widgets.plot import Plot, Series
from ..widgets.rows import Cell, Column
from ..widgets.table import Table
from ..widgets.theme import ACCENT, BEST, FAINT
from .loader import Loader
from .view import View


class Front(View):
    """The candidates that no other matches on the score and on every objective. ★ is the winner by score. The
    dashed lines cross at the row under the cursor, and Enter opens it.
    """

    title = "Front"
    BINDINGS = [key("x", "axis", "axis", "Plot against the next objective")]
    DEFAULT_CSS = "Front Plot { height: 2fr; } Front Table { min-height: 6; }"
    _axis = 0
    _found: Tradeoffs | None = None

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        return bool(moment.run.settings.objectives)

    def compose(self) -> ComposeResult:
        self._loader = Loader[Tradeoffs](self)
        self.plot = Plot(empty="No candidate has a score and every objective yet.")
        chosen = self.opener(lambda row: self._found.members[row].id if self._found else None)
        self.table = Table("Front", [], cells=self._cells, moved=self._plot, chosen=chosen)
        yield from (self.plot, self.table)

    def first_pane(self) -> Table:
        return self.table

    def show(self, moment: Moment) -> None:
        run, objectives = moment.run, moment.run.settings.objectives
        found = self._loader.get(partial(on_copy, run, tradeoffs), (moment.target, objectives), run.seq)
        self._found = found if found and found.values.shape[1] == 1 + len(objectives) else None
        names = "#", "score", *(each.metric for each in objectives_of(run))
        columns = [*(Column(name, right=True) for name in names), Column("plan", flexible=True, optional=True)]
        if columns != self.table.columns:
            self.table.set_columns(columns)
        count = len(self._found.members) if self._found else 0
        self.table.note = self._loader.note or (text.counted(count, "candidate"), FAINT)
        self.table.show(range(count))
        self._plot(self.table.current)

    def _cells(self, row: int) -> list[Cell]:
        assert self._found
        run, member = self.moment.run, self._found.members[row]
        number: Cell = (f"★ {member.id}", BEST) if member.id == run.best_id else member.id
        return [number, *self._found.values[row].tolist(), run.texts[member.plan]]

    def _plot(self, row: int | None) -> None:
        objectives = objectives_of(self.moment.run)
        if not (self._found and objectives) or row is None:
            self.plot.show([])
            return
        axis, count = self._axis % len(objectives), len(self._found.members)
        xs, ys = self._found.values[:, axis + 1], self._found.values[:, 0]
        better = "lower" if objectives[axis].judge.direction == "minimize" else "higher"
        self.plot.title = f"Score by {objectives[axis].metric}, where {better} is better"
        self.plot.show([
            Series([xs.min(), xs.max()], [ys[row]] * 2, "line", FAINT, dashed=True),
            Series([xs[row]] * 2, [ys.min(), ys.max()], "line", FAINT, dashed=True),
            Series(xs, ys, "dots", ACCENT, "each"),
            Series(xs[:count], ys[:count], "marks", BEST, "front"),
        ])  # fmt: skip

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return len(self.moment.run.settings.objectives) > 1

    def action_axis(self) -> None:
        self._axis += 1
        self._plot(self.table.current)

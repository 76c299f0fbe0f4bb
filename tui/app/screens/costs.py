"""The Costs screen."""

from collections.abc import Iterator, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal

from ....engine.reports import costs as report
from ... import text
from ..data.moment import Moment
from ..data.queries import in_thread
from ..widgets.gauges import compact
from ..widgets.lines import Line, fields, heading
from ..widgets.rows import Cell, Column, Rows
from ..widgets.text_pane import TextPane
from .loader import Loader
from .view import View

_SPENDING = (
    Column("", flexible=True),
    *(Column(name, right=True) for name in ("cost", "share")),
    *(Column(name, right=True, optional=True) for name in ("calls", "in", "out", "cached")),
)
_CURVE = (Column("#", right=True), Column("after", right=True), Column("score", right=True))


class Costs(View):
    """Where the run's money went, and what had been spent at each new best. `about` marks an amount that includes
    estimates, for calls whose bill never came. Enter on a new best opens it.
    """

    title, tabbed = "Costs", False
    DEFAULT_CSS = "Costs #curve { width: 36%; max-width: 40; }"

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        return bool(moment.run.usage.calls or moment.run.usage.cost)

    def compose(self) -> ComposeResult:
        self._loader = Loader[report.Costs](self)
        self.totals = TextPane("Total", max_rows=5)
        self.totals.can_focus = False
        self.spending = Rows("Spending", _SPENDING, empty="No model call yet.")
        self.curve = Rows(
            "New bests",
            _CURVE,
            cells=lambda point: (point.candidate, text.dollars(point.cost), point.best_score),
            chosen=self.opener(lambda point: point.candidate),
            id="curve",
        )
        yield from (self.totals, Horizontal(self.spending, self.curve))

    def show(self, moment: Moment) -> None:
        read = partial(in_thread, moment.log, partial(report.costs, run=moment.name), moment.target)
        found = self._loader.get(read, (moment.target, moment.live), moment.goal)
        self.totals.note = self._loader.note
        self.totals.show(_totals(found) if found else [])
        self.spending.show(list(_breakdown(found)) if found and found.spending else [])
        self.curve.show(found.curve[::-1] if found else [])


def _dollars(spent: report.Spending) -> str:
    return text.dollars(spent.cost, spent.unpriced_calls, spent.estimated)


def _totals(found: report.Costs) -> list[Line]:
    whole = report.added(found.spending)
    since = "" if found.since_last_gain is None else f"{text.dollars(found.since_last_gain)} in "
    return fields([
        ("spent", f"{_dollars(whole)} in {text.counted(whole.calls, 'call')}"),
        ("estimated", f"{text.dollars(found.estimated_cost)} of it" if found.estimated_cost else None),
        ("before the fork", f"{text.dollars(found.inherited)} of it" if found.inherited else None),
        ("since the last gain", since + text.counted(found.calls_since_last_gain, "call")),
        ("cached", None if found.cached_share is None else f"{found.cached_share:.0%} of the input tokens"),
    ])  # fmt: skip


def _breakdown(found: report.Costs) -> Iterator[Sequence[Cell]]:
    for field in ("model", "purpose", "outcome"):
        yield heading(f"By {field}"), *[""] * (len(_SPENDING) - 1)
        for name, group in report.grouped(found.spending, field).items():
            counts = group.calls, group.input_tokens, group.output_tokens, group.cached_tokens
            share = f"{group.cost / found.total:.0%}" if found.total else ""
            yield name, _dollars(group), share, *(compact(each) if each else "" for each in counts)

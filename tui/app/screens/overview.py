"""The Overview screen."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from ....engine.registry import TUNE
from ....engine.state.state import BUGGY, Candidate
from ....eventlog.events import NO_PROGRAM
from ..data.candidates import DetailsCache
from ..data.moment import Moment
from ..data.scores import Scores, axes, confirmed, operator_of
from ..widgets import describe, lines
from ..widgets.gauges import Activity, Budget, Outcomes, clock
from ..widgets.keys import key
from ..widgets.lines import Line, fields, joined
from ..widgets.picture import PicturePane
from ..widgets.plot import Plot, Series, whole
from ..widgets.rows import Cell, Column, Rows
from ..widgets.text_pane import TextPane
from ..widgets.theme import ACCENT, BEST, FAINT, GOOD, OTHER, WARN
from ..widgets.timings import TimingPlot
from .view import View

LATEST = 200
"""Rows in each list."""
LOOK_BACK = 2000
"""Candidates in which to look for the latest failures."""
_LABELS: dict[str, Callable[[float], str]] = {
    "candidates": whole,
    "evaluations": whole,
    "time": lambda at: f"{at:.3g}s" if at < 60 else clock(at),
    "cost": lambda at: f"${at:.3g}" if at < 1000 else f"${at:,.0f}",
}
_IMPROVEMENTS = (
    Column("#", right=True),
    Column("score", right=True),
    Column("gain", right=True),
    Column("repeats", right=True, optional=True),
    Column("test", right=True, optional=True),
    Column("gap", right=True, optional=True),
    Column("after", right=True, optional=True),
    Column("plan", flexible=True, optional=True),
)
_FAILED = BUGGY | NO_PROGRAM
_FAILURES = (Column("#", right=True), Column("status"), Column("cause", flexible=True, optional=True))


class Overview(View):
    """How the search is going. Each dot is a candidate's score, and the line is the best so far. The plot leaves
    out scores that are far worse than the rest, and says how many. `gain in next N` is the chance of a new best
    within N more candidates.

    Where scores are noisy, the plot gives the standard deviation of one measurement. A best has its 95% interval,
    and ✓ says that so many fresh measurements confirmed its gain.

    Where the task has a hidden test set, a dashed line is the test score of the best so far, and the gap is how
    much better the score is than the test score.
    """

    title, digit = "Overview", "1"
    BINDINGS = [
        key("x", "axis", "axis", "Plot against cost, candidates, evaluations or time"),
        key("y", "range", "y range", "Plot most scores, only the top, or all", show=False),
    ]
    DEFAULT_CSS = """
    Overview { layout: horizontal; }
    Overview Plot { height: 2fr; }
    Overview #lists { height: 1fr; min-height: 7; }
    Overview #improvements { width: 3fr; }
    Overview #failures { width: 2fr; }
    Overview #side { width: 27%; min-width: 32; }
    Overview Activity { min-height: 3; }
    Overview PicturePane, Overview TimingPlot { height: 2fr; max-height: 21; }
    """
    axis = ""
    reach = "most"

    def compose(self) -> ComposeResult:
        self.scores, self.details = Scores(), DetailsCache()
        self.plot = Plot(empty="Nothing has a score yet.")
        self.notes = TextPane("Notes", max_rows=3, classes="hidden")
        self.improvements = Rows(
            "Improvements",
            _IMPROVEMENTS,
            cells=self._improvement,
            chosen=self.opener(lambda pair: pair[0].id),
            empty="None yet.",
            id="improvements",
        )
        self.failures = Rows(
            "Latest failures",
            _FAILURES,
            cells=lambda each: (each.id, lines.status(each.status), describe.brief(self.moment.run, each)),
            chosen=self.opener(lambda each: each.id),
            empty="None.",
            id="failures",
            classes="wide-only",
        )
        self.budget, self.activity = Budget(), Activity()
        self.outcomes = Outcomes("Outcomes", empty="None yet.")
        self.picture = PicturePane(classes="tall-only")
        self.timings = TimingPlot(classes="tall-only hidden")
        yield Vertical(self.plot, self.notes, Horizontal(self.improvements, self.failures, id="lists"))
        yield Vertical(self.budget, self.activity, self.outcomes, self.picture, self.timings, id="side")

    def show(self, moment: Moment) -> None:
        run = moment.run
        self._plot(moment)
        latest: list[Candidate | None] = [run.candidates[each] for each in run.improvements[: -LATEST - 2 : -1]]
        _show_newest_first(
            self.improvements, list(zip(latest, [*latest[1:], None], strict=False))[:LATEST], lambda pair: pair[0].id
        )
        # The tuner's failures are routine.
        failed = [
            each for each in run.candidates[: -LOOK_BACK - 1 : -1] if each.status in _FAILED and each.model != TUNE
        ]
        _show_newest_first(self.failures, failed[:LATEST], lambda each: each.id)
        self.budget.show(moment)
        self.outcomes.show(moment)
        self.activity.update(moment)
        notes = _notes(moment)
        self.notes.set_class(not notes, "hidden")
        self.notes.show(notes)
        best = self.details.of(moment, run.best) if run.best else None
        self.picture.title = f"The best, #{best.candidate}" if best else ""
        self.picture.show(best and best.picture)
        self.timings.title = f"Paired timings of #{best.candidate}" if best else ""
        self.timings.show_pairs(best.pairs if best else [])

    def idle(self, moment: Moment) -> None:
        self.scores.prefetch(moment.run)

    def _plot(self, moment: Moment) -> None:
        run = moment.run
        axis = self._axis()
        self.plot.title = f"{'Speed-up' if describe.is_timed(run) else 'Score'} by {axis}" + ", lower is better" * (
            run.task.direction == "minimize"
        )
        if run.best is None:
            self.plot.note = ""
            self.plot.show([])
            return
        reached = axes(run)[axis]
        numbers, steps, bests = self.scores.bests(run, axis)
        others, tuned = (self.scores.points(run, axis, each) for each in (False, True))
        series = [Series(*tuned, "dots", FAINT, "tuned")] * bool(len(tuned[0])) + [
            Series(*others, "dots", ACCENT, "each")
        ]
        ys = np.append(others[1], tuned[1])
        in_view = bests
        # Reading every best would be slow, so the first and the latest few say whether the task has a test set.
        if any(self.scores.test_score(moment, int(each)) is not None for each in (numbers[0], *numbers[-10:])):
            tests = np.array([self.scores.test_score(moment, int(each)) for each in numbers], dtype=float)
            series.append(Series(steps, tests, "steps", OTHER, "test", dashed=True))
            in_view = np.append(in_view, tests[~np.isnan(tests)])
        series.append(Series(steps, bests, "steps", BEST, "best"))
        span = self._span(ys * run.merit(1), in_view * run.merit(1))
        low, high = sorted(each * run.merit(1) for each in span)
        beyond = int(np.count_nonzero((ys < low) | (ys > high))) if low < high else 0
        self.plot.note = joined(
            [f"noise {run.judge.noise:.2g}" * bool(run.judge.noise), (f"{beyond:,} off scale" * bool(beyond), FAINT)]
        )
        self.plot.show(series, x_span=(0, reached or 1), y_span=(low, high), x_label=_LABELS[axis])

    def _span(self, merits: NDArray[np.float64], lines: NDArray[np.float64]) -> tuple[float, float]:
        """By default, the whole of the lines and as many of the dots as leave the lines room."""
        start, top, every = float(lines.min()), max(float(lines.max()), float(merits.max())), np.append(merits, lines)
        poor, good = (float(each) for each in np.quantile(merits, (0.25, 0.75), method="lower"))
        if self.reach == "top" and good < top:
            return good, top
        reach = top - start if start < top else top - poor
        return float(every[every >= top - 2 * reach].min() if reach and self.reach != "all" else every.min()), top

    def _improvement(self, pair: tuple[Candidate, Candidate | None]) -> Sequence[Cell]:
        (each, before), run = pair, self.moment.run
        test = self.scores.test_score(self.moment, each.id)
        return (
            each.id,
            (describe.score(run, each), BEST * (each is run.best)),
            describe.change(run, each, before),
            (f"{each.repeats} ✓", GOOD) if confirmed(each) else each.repeats or None,
            None if test is None else f"{test:.4g}",
            None if test is None or each.score is None else f"{run.merit(each.score) - run.merit(test):+.2g}",
            (clock(each.settled_at[1]), FAINT) if run.elapsed else None,
            f"{operator_of(each)}: " * (each.model == TUNE) + run.texts[each.plan],
        )

    def _axis(self) -> str:
        names = list(axes(self.moment.run))
        return self.axis if self.axis in names else names[0]

    def action_axis(self) -> None:
        names = list(axes(self.moment.run))
        self.axis = names[(names.index(self._axis()) + 1) % len(names)]
        self.refill()

    def action_range(self) -> None:
        self.reach = {"most": "top", "top": "all", "all": "most"}[self.reach]
        self.frame.flash({"most": "Most scores.", "top": "The top quarter.", "all": "All scores."}[self.reach])
        self.refill()


def _show_newest_first(pane: Rows, rows: Sequence[object], identity: Callable[..., int]) -> None:
    """New rows come in at the top. A cursor there stays there, and one further down stays on its row."""
    pane.identity = identity
    pane.show(rows, None if pane.cursor else 0)


def _notes(moment: Moment) -> list[Line]:
    run = moment.run
    return fields([
        ("hint", run.hint),
        *(("warning", (each, WARN)) for each in run.warnings.values()),
        *(("note", each) for each in moment.notes),
    ])  # fmt: skip

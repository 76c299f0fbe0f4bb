"""What limits the run."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from ....engine.policies.diagnosis.watch import Watch
from ....eventlog.reader import END
from ..data.diagnosis import Findings, probe_budget, read_findings, regime_label
from ..data.moment import Moment
from ..data.queries import in_thread
from ..widgets.dialogs import Question
from ..widgets.keys import key
from ..widgets.lines import Line, Part, fields, joined, line
from ..widgets.plot import Plot, Series
from ..widgets.rows import Column, Rows
from ..widgets.strip_plot import StripPlot
from ..widgets.text_pane import TextPane
from ..widgets.theme import ACCENT, BAD, FAINT, GOOD, SERIES, STRONG, WARN
from .loader import Loader
from .view import View

PAGES = ("evidence", "landscape", "basins", "history")
MAX_LISTED = 6
_STYLES = {"assessor-limited": BAD, "saturated": GOOD, "budget-limited": GOOD, "undetermined": FAINT}


class Diagnosis(View):
    """What limits this run: the assessor, the generator, the search method or the budget.

    It is read afresh from every run of the same task. The header shows the latest diagnosis that this run has
    recorded, which may differ, with a question mark while that is provisional. In the landscape, a dot off the
    diagonal is a child that scored differently from its parent. Each dot among the basins is the final score of a run.
    """

    title, digit = "Diagnosis", "9"
    BINDINGS = [
        key("p", "probe", "probe", "Run the experiments that would decide, after showing their budget"),
        key("v", "turn", "next view", "Evidence, landscape, basins or history"),
    ]
    SCOPED_CSS = False
    DEFAULT_CSS = """
    Diagnosis .turned { display: none; }
    Diagnosis #left, Diagnosis #right { width: 1fr; }
    Main.-wide Diagnosis .turned { display: block; }
    Main.-wide Diagnosis #evidence, Main.-wide Diagnosis #landscape { height: 2fr; }
    """
    _page = 0

    @classmethod
    def badge(cls, moment: Moment) -> Part:
        watch = moment.fold.policies.get("diagnosis")
        if not isinstance(watch, Watch) or watch.regime is None:
            return ""
        return regime_label(watch.regime, watch.provisional), _STYLES.get(watch.regime, WARN)

    def compose(self) -> ComposeResult:
        self._loader = Loader[Findings](self)
        self.verdict = TextPane("Regime", max_rows=9, empty="Reading the runs of this task…")
        self.evidence = TextPane("Evidence", id="evidence")
        self.landscape = Plot("Landscape: child's score by parent's", empty="No child has a score yet.", id="landscape")
        self.basins = StripPlot("Basins: final scores", empty="No run has a score yet.", id="basins")
        self.history = Rows(
            "History",
            [Column("event", right=True), Column("after", right=True), "regime", Column("why", flexible=True)],
            chosen=lambda row: self.frame.travel(row[0]),
            follow=True,
            empty="The run has recorded no diagnosis.",
            id="history",
        )
        yield self.verdict
        with Horizontal():
            yield Vertical(self.evidence, self.history, id="left")
            yield Vertical(self.landscape, self.basins, id="right")

    def on_mount(self) -> None:
        self._turn_to(0)
        self.set_interval(1, self.refill)  # Other runs, such as a probe's, bring news too.

    def first_pane(self) -> TextPane:
        return self.evidence

    def show(self, moment: Moment) -> None:
        until = moment.run.seq if moment.rewound else END
        read = partial(in_thread, moment.log, partial(read_findings, run=moment.name, until=until))
        found = self._loader.get(read, key=(until, moment.live), version=min(until, moment.log.last_seq()))
        if found:
            self._fill(found)
        elif self._loader.error:
            self.verdict.show([line((self._loader.error, BAD))])

    def _fill(self, found: Findings) -> None:
        from ... import diagnosis as shown

        report, evidence = found.report, found.report.evidence
        self.verdict.title = line((shown.headline(report), f"{STRONG} {_STYLES.get(report.regime, WARN)}"))
        probing = found.probing and not self.moment.rewound
        seq, _, recorded, _ = found.history[-1] if found.history else (0, 0, "", "")
        differs = bool(self.badge(self.moment)) and recorded.rstrip("?") not in ("", report.regime)
        older = f"the header's regime is older, from event {seq}" * differs
        self.verdict.note = joined([self._loader.note, ("a probe is running" * probing, WARN), (older, FAINT)])
        forecast = [shown.forecast_sentence(report.forecast)] if report.forecast else []
        advice: list[Line] = [report.next_step, line((report.advice, ACCENT))] * self._may_act
        self.verdict.show([report.summary, *forecast, *advice])
        rivals = [("rival", shown.rival_sentence(each)) for each in evidence.contrasts[:MAX_LISTED]]
        generators = [("generator", shown.generator_sentence(each)) for each in evidence.landscapes[:MAX_LISTED]]
        self.evidence.show(fields([*report.findings.items(), *rivals, *generators]))
        self.landscape.show(_series(found.points))
        own = ("this configuration", evidence.final_scores)
        self.basins.note = joined(f"{basin.runs} at {basin.centre:.4g}" for basin in report.basins)
        self.basins.show([own, *((each.label, each.final_scores) for each in evidence.contrasts)], evidence.basin_gap)
        self.history.show(found.history)

    @property
    def _may_act(self) -> bool:
        return not self.frame.read_only and not self.moment.rewound

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "probe":
            return self._may_act and self.moment.run.task.format != "imported"
        return action != "turn" or not self.screen.has_class("-wide")

    def action_turn(self) -> None:
        self._turn_to((self._page + 1) % len(PAGES))
        self.query_one(f"#{PAGES[self._page]}").focus()

    def _turn_to(self, page: int) -> None:
        """A narrow terminal shows one pane at a time."""
        self._page, pane = page, self.query_one(f"#{PAGES[page]}")
        for each in self.query(", ".join(f"#{name}" for name in (*PAGES, "left", "right"))):
            each.set_class(each not in (pane, pane.parent), "turned")

    def action_probe(self) -> None:
        self.frame.attempt(self._offer_probe())

    async def _offer_probe(self) -> None:
        budget = await in_thread(self.moment.log, partial(probe_budget, run=self.moment.name))
        start = ("y,enter", "Start it in the background", lambda: self.frame.attempt(self._start_probe()))
        self.app.push_screen(Question("Probe", "\n".join(budget), [start]))

    async def _start_probe(self) -> None:
        await self.frame.launch("diagnose", "--probe", "--", self.moment.name)
        self.frame.open(self.title)
        self.frame.flash("The probe has started. Its runs appear among the others.")


def _series(points: dict[str, list[tuple[float, float]]]) -> list[Series]:
    """The run's own generator is drawn last, over the others."""
    parents = [parent for each in points.values() for parent, _ in each]
    ends = [min(parents), max(parents)] if parents else []
    dots = [
        Series([x for x, _ in each], [y for _, y in each], "dots", SERIES[index % len(SERIES)], name[:24])
        for index, (name, each) in enumerate(points.items())
        if each
    ]
    return [Series(ends, ends, "line", FAINT, "no change"), *dots[::-1]]

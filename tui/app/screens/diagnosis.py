"""What limits the run."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from ....engine.policies.diagnosis.watch import Watch
from ....eventlog import events as ev
from ....eventlog.reader import END, Log
from ..data.moment import Moment
from ..widgets.dialogs import REFUSALS, Question
from ..widgets.keys import key
from ..widgets.lines import Line, Part, fields, joined, line
from ..widgets.plot import Plot, Series
from ..widgets.rows import Column, Rows
from ..widgets.strips import Strips
from ..widgets.text_pane import TextPane
from ..widgets.theme import ACCENT, BAD, FAINT, GOOD, SERIES, STRONG, WARN
from .view import View

if TYPE_CHECKING:
    from ....engine.experiments.diagnosis.report import Diagnosis as Report

PAGES = ("evidence", "landscape", "basins", "history")
MOST_LISTED = 6
MOST_POINTS = 4000
REST = 4
"""Reading every run of the task takes time, so the next reading waits this many times as long as the last took."""
_STYLES = {"assessor-limited": BAD, "saturated": GOOD, "budget-limited": GOOD, "undetermined": FAINT}


@dataclass(frozen=True)
class Picture:
    report: "Report"
    points: dict[str, list[tuple[float, float]]]
    """The score of a parent and that of its child, by generator."""
    history: list[tuple[int, int, str, str]]


class Diagnosis(View):
    """What limits this run: the assessor, the generator, the search method or the budget.

    It is read afresh from every run of the same task. The header shows the latest diagnosis that this run has
    recorded, which may differ, with a question mark while that is provisional. In the landscape, a dot off the
    diagonal is a child that scored differently from its parent. Each dot among the basins is the final score of a run.
    """

    title, digit = "Diagnosis", "9"
    BINDINGS: ClassVar[list[BindingType]] = [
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
    _read_at: tuple[int, int] | None = None
    _reading = False
    _rested = 0.0

    @classmethod
    def badge(cls, moment: Moment) -> Part:
        watch = moment.fold.policies.get("diagnosis")
        if not isinstance(watch, Watch) or watch.regime is None:
            return ""
        return _marked(watch.regime, watch.provisional), _STYLES.get(watch.regime, WARN)

    def compose(self) -> ComposeResult:
        self.verdict = TextPane("Regime", most=7, empty="Reading the runs of this task…")
        self.evidence = TextPane("Evidence", id="evidence")
        self.landscape = Plot("Landscape: child's score by parent's", empty="No child has a score yet.", id="landscape")
        self.basins = Strips("Basins: final scores", empty="No run has a score yet.", id="basins")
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
        self.set_interval(1, self._catch_up)  # Other runs, such as a probe's, bring news too.

    def first_pane(self) -> TextPane:
        return self.evidence

    def show(self, moment: Moment) -> None:
        self._catch_up()

    def _catch_up(self) -> None:
        if not self.display or (position := self._position()) == self._read_at:
            return
        travelled = self._read_at is None or position[0] != self._read_at[0]
        if travelled and self._read_at:
            shown = "the latest event" if self._read_at[0] == END else f"event {self._read_at[0]}"
            self.verdict.note = (f"as of {shown}; reading…", WARN)
            self.verdict.redraw()
        if not self._reading and (travelled or time.monotonic() >= self._rested):
            self._reading = True
            self.run_worker(self._read(position))

    def _position(self) -> tuple[int, int]:
        """The last event to read, and the last that there is to read."""
        moment = self.moment
        if moment.rewound:
            return moment.run.seq, moment.run.seq
        return END, moment.log.rows("SELECT max(seq) FROM events")[0][0]

    async def _read(self, position: tuple[int, int]) -> None:
        began = time.monotonic()
        try:
            self._fill(await asyncio.to_thread(_picture, self.moment.log.path, self.moment.name, position[0]))
            self._rested = time.monotonic() + min(30, REST * (time.monotonic() - began)) * self.moment.live
        except REFUSALS as error:
            self.verdict.note = ""
            self.verdict.show([line((str(error), BAD))])
        finally:
            self._reading, self._read_at = False, position
        if self._position()[0] != position[0]:
            self._catch_up()

    def _fill(self, picture: Picture) -> None:
        from ....engine.experiments.diagnosis.probe import is_probing
        from ... import diagnosis as shown

        report, evidence = picture.report, picture.report.evidence
        self.verdict.title = line((shown.headline(report), f"{STRONG} {_STYLES.get(report.regime, WARN)}"))
        probing = not self.moment.rewound and is_probing(self.moment.log, report.run)
        seq, _, recorded, _ = picture.history[-1] if picture.history else (0, 0, "", "")
        differs = bool(self.badge(self.moment)) and recorded.rstrip("?") not in ("", report.regime)
        older = f"the header's regime is older, from event {seq}" * differs
        self.verdict.note = joined([("a probe is running" * probing, WARN), (older, FAINT)])
        advice: list[Line] = [report.next_step, line((report.advice, ACCENT))] * self._may_act
        self.verdict.show([report.summary, *advice])
        rivals = [("rival", shown.rival_sentence(each)) for each in evidence.contrasts[:MOST_LISTED]]
        generators = [("generator", shown.generator_sentence(each)) for each in evidence.landscapes[:MOST_LISTED]]
        self.evidence.show(fields([*report.findings.items(), *rivals, *generators]))
        self.landscape.show(_series(picture.points))
        own = ("this configuration", evidence.final_scores)
        self.basins.note = joined(f"{basin.runs} at {basin.centre:.4g}" for basin in report.basins)
        self.basins.show([own, *((each.label, each.final_scores) for each in evidence.contrasts)], evidence.basin_gap)
        self.history.show(picture.history)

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

    async def action_probe(self) -> None:
        try:
            budget = await asyncio.to_thread(_budget, self.moment.log.path, self.moment.name)
        except REFUSALS as error:
            self.frame.complain(error)
            return
        start = ("y,enter", "Start it in the background", lambda: self.run_worker(self._start_probe()))
        self.app.push_screen(Question("Probe", "\n".join(budget), [start]))

    async def _start_probe(self) -> None:
        try:
            await self.frame.launch("diagnose", "--probe", "--", self.moment.name)
        except REFUSALS as error:
            self.frame.complain(error)
        else:
            self.frame.open(self.title)
            self.frame.tell("The probe has started. Its runs appear among the others.")


def _marked(regime: str, provisional: bool) -> str:
    return regime + "?" * (provisional and regime != "undetermined")


def _picture(path: Path, run: str, until: int) -> Picture:
    from ....analysis.landscape import offspring
    from ....engine.experiments.diagnosis.case import Case
    from ....engine.experiments.diagnosis.report import diagnose

    with Log(path) as log:
        case = Case.read(log, run, until)
        report = diagnose(case)
        history = [
            (record.seq, event.candidates, _marked(event.regime, getattr(event, "provisional", True)), event.summary)
            for record in log.records(run, until=until, types=(ev.Diagnosed.type, ev.ProbeFinished.type))
            if isinstance(event := record.event, ev.Diagnosed | ev.ProbeFinished)
        ]
    own = report.evidence.configuration.models
    ranked = dict.fromkeys((*own, *(each.generator for each in report.evidence.landscapes)))
    points: dict[str, list[tuple[float, float]]] = {name: [] for name in list(ranked)[: max(3, len(own))]}
    for step, parent in offspring(case.traces):
        if parent is not None and step.score is not None and step.model in points:
            points[step.model].append((parent, step.score))
    return Picture(report, {name: each[:: 1 + len(each) // MOST_POINTS] for name, each in points.items()}, history)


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


def _budget(path: Path, run: str) -> list[str]:
    from ....engine.experiments.diagnosis.case import Case
    from ....engine.experiments.diagnosis.design import design
    from ...diagnosis import describe_budget

    with Log(path) as log:
        case = Case.read(log, run)
        return describe_budget(case, asyncio.run(design(case, {})))

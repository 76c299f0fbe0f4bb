"""The Diff screen."""

from functools import partial

from textual.app import ComposeResult

from ....engine.reports.differences import CandidateDiff, RunDiff
from ... import text
from ..data.comparison import Comparison, compare
from ..data.moment import Moment
from ..data.queries import in_thread
from ..widgets import lines
from ..widgets.lines import Line, fields, heading, joined, line
from ..widgets.rows import Column, Rows
from ..widgets.text_pane import TextPane
from ..widgets.theme import BAD, FAINT, GOOD, WARN
from .loader import Loader
from .view import View

_COLUMNS = (Column("run"), Column("#", right=True), Column("score", right=True), Column("", flexible=True))


class Diff(View):
    """Two runs side by side: their results at equal cost, their settings, and the event at which they part. Or two
    candidates of any runs. Enter opens a candidate.
    """

    title, whole_log, tabbed = "Diff", True, False
    pair: tuple[str, str] | None = None

    def compose(self) -> ComposeResult:
        self._loader = Loader[Comparison](self)
        self.body = TextPane("Diff", empty="D names two runs or candidates.")
        self.table = Rows(
            "Candidates",
            _COLUMNS,
            cells=lambda side: (side.run, side.candidate, side.score, side.plan),
            chosen=lambda side: self.frame.inspect(side.candidate, side.run),
        )
        yield from (self.body, self.table)

    def show(self, moment: Moment) -> None:
        shown: list[Line] = []
        found = None
        if self.pair:
            read = partial(in_thread, moment.log, partial(compare, pair=self.pair))
            if found := self._loader.get(read, self.pair, moment.log.last_seq()):
                shown = _runs(found.diff) if isinstance(found.diff, RunDiff) else _candidates(found.diff)
            self.body.title, self.body.empty = " against ".join(self.pair), ""
            self.body.note = "" if self._loader.error else self._loader.note
        self.body.show(shown or lines.plain(self._loader.error, BAD), self.pair)
        self.table.set_class(not found, "hidden")
        self.table.styles.height = 3 + len(found.sides) if found else 3
        self.table.show(found.sides if found else [])

    def to_compare(self) -> tuple[str, str]:
        return self.pair or super().to_compare()


def _other_task(same_task: bool) -> list[Line]:
    return [] if same_task else [line(("Their tasks differ, so their scores do not compare.", WARN)), ""]


def _candidates(found: CandidateDiff) -> list[Line]:
    return _other_task(found.same_task) + (lines.patch(found.diff) or ["The programs are the same."])


def _runs(found: RunDiff) -> list[Line]:
    results = [
        (
            text.dollars(each.amount) if each.unit == "dollars" else text.counted(int(each.amount), each.unit[:-1]),
            joined([_against(*map(text.score, each.best_scores)), each.better and (f"{each.better} is ahead", GOOD)]),
        )
        for each in found.equal_cost
    ]
    settings = fields((name, _against(*map(_setting, pair))) for name, pair in found.settings.items())
    shown = [*_other_task(found.same_task), heading("Best after"), *fields(results)]
    shown += ["", heading("Settings"), *(settings or ["They are the same."]), "", heading("Where they part")]
    if not (split := found.divergence):
        return [*shown, "They took the same course."]
    events = " and ".join(f"{seq} of {run}" for seq, run in zip(split.seq, found.runs, strict=True) if seq)
    return [*shown, f"At event {events}: {split.cause}.", *lines.patch(split.diff)]


def _against(one: str, other: str) -> lines.Part:
    return line(one, (" against ", FAINT), other)


def _setting(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else "none" if value is None else str(value)

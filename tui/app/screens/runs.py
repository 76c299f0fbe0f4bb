"""The Runs screen."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import msgspec
from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Horizontal

from ....engine.settings import Settings
from ....eventlog import events as ev
from ....eventlog.listing import RunInfo, list_runs
from ....eventlog.reader import Log
from ... import text
from ..data.moment import Moment
from ..widgets import lines
from ..widgets.gauges import clock
from ..widgets.lines import fields, line
from ..widgets.plot import Plot, Series, whole
from ..widgets.rows import Cell, Column
from ..widgets.table import Sorted, Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import BEST, FAINT, STRONG
from .view import View

_COLUMNS = (
    Column("run", flexible=True),
    Column("status"),
    Column("best", right=True),
    Column("cands", right=True),
    Column("budget", right=True, widest=18),
    Column("cost", right=True),
    Column("search", optional=True, widest=16),
    Column("task", optional=True, widest=20),
    Column("models", optional=True, flexible=True),
    Column("started", optional=True),
)
_SETTING = [kind.type for kind in (ev.RunStarted, ev.SettingsChanged, ev.LimitsChanged)]


@dataclass
class _Account:
    """A run's limits and spending, read as they come rather than by replaying it."""

    seq: int = 0
    settings: Settings | None = None
    imported: bool = False
    calls: int = 0
    priced: int = 0
    cost: float = 0.0

    def update(self, log: Log, run: str) -> None:
        last = log.span(run)[1]
        if last == self.seq:
            return
        where = f"run = ? AND type IN ({', '.join('?' * len(_SETTING))}) AND +seq > ? AND +seq <= ? ORDER BY +seq"
        for record in log.select(where, (run, *_SETTING, self.seq, last)):
            event = record.event
            if isinstance(event, ev.RunStarted | ev.SettingsChanged):
                self.settings = msgspec.convert(event.settings, Settings)
                self.imported |= isinstance(event, ev.RunStarted) and event.task.format == "imported"
            elif isinstance(event, ev.LimitsChanged) and self.settings:
                self.settings = replace(self.settings, **event.limits)
        calls, priced, cost = log.rows(
            "SELECT count(*), count(cost), total(cost) FROM (SELECT json_extract(data, '$.cost') AS cost FROM events"
            " WHERE run = ? AND type = 'call_answered' AND seq > ? AND seq <= ?)",
            (run, self.seq, last),
        )[0]
        self.seq, self.calls, self.priced, self.cost = last, self.calls + calls, self.priced + priced, self.cost + cost

    @property
    def budget(self) -> str:
        settings = self.settings
        if settings is None or self.imported:
            return ""
        seconds = settings.max_time or settings.proposing_seconds
        limits = (
            settings.candidate_limit is not None and f"{settings.candidate_limit:,}",
            settings.max_evals and f"{settings.max_evals:,} evals",
            settings.max_cost is not None and text.dollars(settings.max_cost),
            seconds and clock(seconds),
        )
        return ", ".join(each for each in limits if isinstance(each, str))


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
        self.accounts: dict[str, _Account] = {}
        self.table = Table(
            "Runs",
            _COLUMNS,
            cells=self._cells,
            identity=lambda info: info.run,
            moved=self._preview,
            chosen=lambda info: self.frame.switch(info.run),
        )
        self.about, self.plot = TextPane(), Plot("Best score by candidates", empty="Nothing has a score.")
        yield self.table
        yield Horizontal(self.about, self.plot)

    def show(self, moment: Moment) -> None:
        runs = [self._as_seen(info) for info in reversed(list_runs(moment.log))]
        self.table.title = f"{text.counted(len(runs), 'run')} in {moment.log.path.name}"
        self.table.styles.height = len(runs) + 3
        self.table.show(runs, None if self.table.rows else [info.run for info in runs].index(moment.name))
        self._preview(self.table.current)

    def _as_seen(self, info: RunInfo) -> RunInfo:
        moment, run = self.moment, self.moment.run
        if info.run != moment.name:
            return info
        return replace(
            info,
            status=moment.status,
            search=run.settings.search,
            models=list(run.settings.models),
            best_score=run.best_score,
            best_candidate=run.best.id if run.best else None,
            candidates=len(run.candidates),
        )

    def _account(self, name: str) -> _Account:
        if name == self.moment.name:
            run, usage = self.moment.run, self.moment.run.usage
            imported = run.task.format == "imported"
            return _Account(
                run.seq, run.settings, imported, usage.calls, usage.calls - usage.unpriced_calls, usage.cost
            )
        account = self.accounts.setdefault(name, _Account())
        account.update(self.moment.log, name)
        return account

    def _cells(self, info: RunInfo) -> Sequence[Cell]:
        account, shown = self._account(info.run), info.run == self.moment.name
        cost = text.dollars(account.cost, account.calls - account.priced) if account.calls else "-"
        return (
            Sorted(line("▸ " if shown else "  ", (info.run, STRONG * shown)), info.run),
            lines.status(info.status),
            info.best_score,
            Sorted(line(f"{info.candidates:,}"), info.candidates),
            account.budget or "-",
            Sorted(line(cost), account.cost),
            info.search,
            info.task,
            ", ".join(info.models),
            (_date(info.started), FAINT),
        )

    def _preview(self, info: RunInfo | None) -> None:
        if info is None:
            self.about.show([])
            self.plot.show([])
            return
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
        bests = self.moment.log.rows(
            "SELECT candidate, score FROM events WHERE run = ? AND type = 'best_changed' AND score IS NOT NULL"
            " AND seq <= ? ORDER BY seq",
            (info.run, self._account(info.run).seq),
        )
        xs = list(accumulate((candidate for candidate, _ in bests), max))
        ys = [score for _, score in bests]
        steps = Series([*xs, info.candidates - 1], ys + ys[-1:], "steps", BEST)
        self.plot.show([steps] * bool(bests), x_span=(0, max(1, info.candidates - 1)), x_label=whole)


def _date(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(when)) if 0 < when < 1e11 else ""

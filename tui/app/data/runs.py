"""Every run in the log, with its limits, cost and improvements, read without replaying any."""

from dataclasses import dataclass, field, replace

import msgspec

from ....engine.settings import Settings
from ....eventlog import events as ev
from ....eventlog.listing import RunInfo, list_runs
from ....eventlog.reader import Log
from .moment import Moment
from .queries import in_thread

_TYPES = [kind.type for kind in (ev.RunStarted, ev.SettingsChanged, ev.LimitsChanged, ev.BestChanged)]


@dataclass
class RunRow:
    info: RunInfo
    seq: int = 0
    settings: Settings = field(default_factory=Settings)
    imported: bool = False
    calls: int = 0
    unpriced_calls: int = 0
    cost: float = 0.0
    estimated: float = 0.0
    bests: tuple[tuple[int, int, float], ...] = ()
    """The event, the candidate and the score of each new best."""

    def as_of(self, moment: Moment) -> "RunRow":
        """The row of the run that is shown follows the timeline."""
        run, usage = moment.run, moment.run.usage
        if self.info.run != run.name:
            return self
        info = msgspec.structs.replace(
            self.info,
            status=moment.status,
            search=run.settings.search,
            models=list(run.settings.models),
            best_score=run.best_score,
            best_candidate=run.best.id if run.best else None,
            candidates=len(run.candidates),
        )
        bests = tuple(each for each in self.bests if each[0] <= run.seq)
        spent = usage.calls + usage.lost_calls, usage.unpriced_calls, usage.cost, usage.estimated_cost
        return RunRow(info, run.seq, run.settings, self.imported, *spent, bests)


async def read_runs(log: Log, before: list[RunRow]) -> list[RunRow]:
    """Newest first. Only the events since `before` are read."""
    known = {row.info.run: row for row in before}
    return await in_thread(
        log, lambda log: [_updated(log, known.get(info.run, RunRow(info)), info) for info in reversed(list_runs(log))]
    )


def _updated(log: Log, old: RunRow, info: RunInfo) -> RunRow:
    row, bests = replace(old, info=info, seq=log.span(info.run)[1]), []
    records = [
        each
        for kind in _TYPES
        for each in log.select("run = ? AND type = ? AND seq > ? AND seq <= ?", (info.run, kind, old.seq, row.seq))
    ]
    for record in sorted(records, key=lambda each: each.seq):
        match event := record.event:
            case ev.RunStarted() | ev.SettingsChanged():
                row.settings = msgspec.convert(event.settings, Settings)
                row.imported |= isinstance(event, ev.RunStarted) and event.task.format == "imported"
            case ev.LimitsChanged():
                row.settings = msgspec.structs.replace(row.settings, **event.limits)
            case ev.BestChanged(candidate=int(candidate), score=float(score)):
                bests.append((record.seq, candidate, score))
    ((calls, priced, cost, estimated),) = log.rows(
        "SELECT count(*), count(cost), total(cost), total(cost * estimated) FROM charges"
        " WHERE run = ? AND seq > ? AND seq <= ?",
        (info.run, old.seq, row.seq),
    )
    row.calls += calls
    row.unpriced_calls += calls - priced
    row.cost += cost
    row.estimated += estimated
    row.bests += tuple(bests)
    return row

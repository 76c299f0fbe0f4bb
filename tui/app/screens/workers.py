"""The Workers screen."""

from collections import defaultdict
from collections.abc import Sequence

from textual.app import ComposeResult

from ....engine.state.cluster import WorkerState
from ... import text
from ..data.moment import Moment
from ..widgets.lines import Line, Part, fields, joined, line, plain
from ..widgets.rows import Cell, Column
from ..widgets.table import Sorted, Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import BAD, FAINT, GOOD, WARN
from .view import View

_COLUMNS = (
    Column("worker", max_width=28),
    Column("status"),
    Column("busy", right=True),
    Column("GPUs", right=True, optional=True),
    Column("done", right=True),
    Column("mean", right=True, optional=True),
    Column("lost", right=True),
    Column("now", flexible=True, optional=True),
)
_STYLES = {"ready": GOOD, "preparing": WARN, "refused": BAD, "left": FAINT}


class Workers(View):
    """The cluster's workers, since the run's engine last started.

    `busy` is this run's evaluations on a worker, out of its slots. A lost evaluation is run again, and counts
    against neither its candidate nor the budget. A worker that refuses the task says why below.
    """

    title = "Workers"
    DEFAULT_CSS = "Workers Table { min-height: 4; }"

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        return moment.run.settings.cluster is not None

    @classmethod
    def badge(cls, moment: Moment) -> Part:
        run = moment.run
        return ("no workers", WARN) if run.cluster.waiting and run.status == "running" else ""

    def compose(self) -> ComposeResult:
        self._placed: dict[str, list[int]] = {}
        self.summary = TextPane("Cluster", max_rows=5)
        self.summary.can_focus = False
        self.table = Table(
            "Workers", _COLUMNS, cells=self._cells, identity=lambda row: row.latest.worker, moved=self._describe
        )
        self.table.empty = "No worker has joined."
        self.detail = TextPane("Worker", max_rows=8)
        yield from (self.summary, self.table, self.detail)

    def show(self, moment: Moment) -> None:
        run, cluster = moment.run, moment.run.cluster
        self._placed = defaultdict(list)
        for candidate, worker in cluster.placed.items():
            self._placed[worker].append(candidate)
        cap = "" if run.settings.follow_cluster else f", at most {run.settings.workers} by --workers"
        facts = (
            run.settings.cluster,
            f"{len(cluster.placed)} of {text.counted(cluster.slots, 'slot')} busy{cap}",
            f"{text.counted(cluster.lost, 'evaluation')} lost" if cluster.lost else None,
        )
        self.summary.show([joined(facts), *plain(cluster.waiting or "", WARN)])
        self.table.show(
            sorted(cluster.workers.values(), key=lambda row: (row.latest.status == "left", row.latest.name))
        )
        self._describe(self.table.current)

    def _cells(self, row: WorkerState) -> Sequence[Cell]:
        worker, running = row.latest, self._placed.get(row.latest.worker, [])
        mean = row.seconds / max(row.evaluations, 1)
        return (
            worker.name,
            line((worker.status, _STYLES[worker.status])),
            Sorted(line(f"{len(running)}/{worker.slots}" if worker.status == "ready" else ""), len(running)),
            worker.gpus or None,
            row.evaluations,
            Sorted(line(text.duration(mean) if row.evaluations else ""), mean),
            row.lost,
            text.one_line(worker.reason) or " ".join(f"#{candidate}" for candidate in running),
        )

    def _describe(self, row: WorkerState | None) -> None:
        self.detail.set_class(row is None, "hidden")
        if row is not None:
            self.detail.show(_details(row), row.latest.worker)


def _details(row: WorkerState) -> list[Line]:
    worker, sandbox = row.latest, row.latest.sandbox
    facts = [
        ("address", worker.worker),
        ("sandbox", sandbox.get("backend")),
        ("python", f"{sandbox.get('python')} ({sandbox.get('python_version')})" if sandbox else None),
        ("sent", f"{worker.sent / 1e6:,.1f} MB of task files" if sandbox else None),
    ]
    return [*plain(worker.reason, _STYLES[worker.status]), *fields(facts)]

"""A run as of one event: the one thing that every screen shows."""

import gc
import time
from collections.abc import Iterable
from itertools import islice

from ....engine.loop.fold import Fold
from ....engine.loop.replay import advance, first_step
from ....engine.loop.snapshots import Snapshots
from ....engine.state.state import Candidate, State
from ....eventlog import events as ev
from ....eventlog.reader import Log

NEAR = 2000
"""Events that are about as quick to fold as a snapshot is to restore."""
_BATCH = 100
_LONG_RUN = 200_000


class Moment:
    def __init__(self, log: Log, name: str) -> None:
        self.log, self.name = log, name
        self.target: int | None = None
        """The event to show, or None to keep up with the latest."""
        self.selected: int | None = None
        self.marked: int | None = None
        self.improvements: list[int] = []
        """The events at which the best changed, in the whole run."""
        self.notes: list[str] = []
        """What the engine had to say as it started."""
        self.first = self.last = 0
        self.live = False
        """Whether an engine holds the run now."""
        self._snapshots = Snapshots(log, name)
        self._coming: Fold | None = None
        """An earlier fold on its way to the goal. The screens keep the old one until it is there."""
        self._jumps = False
        """The way to the goal starts from a snapshot, which is still to be restored."""
        self._ready: dict[int, Fold] = {}
        """Snapshots that were restored ahead of need, by their event."""
        self._left: Fold | None = None
        """The fold last shown. Freeing it takes a while, so that waits for an idle moment too."""
        self.poll()
        self.fold = self._restored(self.last)

    @property
    def run(self) -> State:
        return self.fold.run

    @property
    def goal(self) -> int:
        return self.last if self.target is None else self.target

    @property
    def rewound(self) -> bool:
        return self.target is not None

    @property
    def behind(self) -> bool:
        """Events are still to be folded."""
        return self._coming is not None or self.run.seq != self.goal

    @property
    def read(self) -> int:
        """How far the folding has come."""
        return (self._coming or self.fold).run.seq

    @property
    def reached(self) -> int:
        """Where the timeline stands: at the goal, unless the run is still being read."""
        return self.goal if self.rewound else self.read

    @property
    def status(self) -> str:
        run = self.run
        if run.going and run.seq == self.last and not self.live:
            return "interrupted"
        return "stopping" if run.status == "running" and run.winding_down_since is not None else run.status

    @property
    def now(self) -> float:
        """The clock, which stands still unless the run is seen live."""
        ticking = self.live and not self.rewound and not self.behind
        return max(self.run.time, time.time()) if ticking else self.run.time

    @property
    def elapsed(self) -> float:
        return self.run.elapsed + (self.now - self.run.time) * (self.run.status == "running")

    @property
    def candidate(self) -> Candidate | None:
        """The selected one if it exists yet, or else the best, or else the newest."""
        candidates = self.run.candidates
        if self.selected is not None and self.selected < len(candidates):
            return candidates[self.selected]
        return self.run.best or (candidates[-1] if candidates else None)

    def poll(self) -> None:
        """Look at the log for news. An engine records its end before it lets go, so its lock is looked at first."""
        known, self.live = self.last, self.log.is_live(self.name)
        self.first, self.last = self.log.span(self.name)
        if self.last > known:
            self.live = self.live or self.log.is_live(self.name)
            found = self.log.rows(
                "SELECT seq FROM events WHERE run = ? AND type = ? AND seq > ? AND seq <= ? ORDER BY seq",
                (self.name, ev.BestChanged.type, known, self.last),
            )
            self.improvements += [seq for (seq,) in found]

    def go(self, seq: int | None) -> None:
        """Aim at the run's last event at or before `seq`. `work` gets there."""
        self.target = None if seq is None or seq >= self.last else self.neighbour(seq + 1, -1) or self.first
        self._coming, self._jumps = None, not self._is_near(self.goal)

    @property
    def far(self) -> bool:
        """The next `work` begins by restoring so many candidates that the user should first see that it has begun."""
        is_ready = self._snapshots.latest(self.goal) in self._ready
        return self._jumps and not is_ready and self.last - self.first > _LONG_RUN

    def work(self, seconds: float = float("inf")) -> None:
        """Fold towards the goal for about that long."""
        if self._jumps:
            self._coming, self._jumps = self._restored(self.goal), False
        until, fold = time.monotonic() + seconds, self._coming or self.fold
        records = self.log.records(self.name, fold.run.seq, self.goal)
        while batch := list(islice(records, _BATCH)):
            advance(fold, batch)
            self._snapshots.take(fold)
            if time.monotonic() > until and fold.run.seq < self.goal:
                return
        if self._coming:
            self._left, self.fold, self._coming = self.fold, fold, None

    def prepare(self, places: Iterable[int]) -> None:
        """Use an idle moment to make the way to one more of those events quicker."""
        wanted = [self._snapshots.latest(seq) for seq in places if not self._is_near(seq)]
        self._left, self._ready = None, {seq: fold for seq, fold in self._ready.items() if seq in wanted}
        if missing := [seq for seq in wanted if seq not in self._ready]:
            self._ready[missing[0]] = self._restored(missing[0])
            gc.collect(1)  # Or else the next key would pay for the collector's first look at it.

    def _is_near(self, seq: int) -> bool:
        return self._snapshots.latest(seq) - NEAR <= self.run.seq <= seq

    def _restored(self, seq: int) -> Fold:
        ready = self._ready.pop(self._snapshots.latest(seq), None)
        return ready or self._snapshots.restore(seq) or first_step(self.log, self.name, self.first, {})

    def latest(self, *kinds: type[ev.Event]) -> ev.Event | None:
        """The run's last event of those kinds, wherever the timeline stands."""
        where = "run = ? AND type = ? ORDER BY seq DESC LIMIT 1"
        found = [each for kind in kinds for each in self.log.select(where, (self.name, kind.type))]
        return max(found, key=lambda each: each.seq).event if found else None

    def neighbour(self, seq: int, steps: int, kind: type[ev.Event] | None = None) -> int | None:
        """The run's event that many after `seq`, or before it, counting only those of a `kind` if one is given."""
        beyond, order = (">", "ASC") if steps > 0 else ("<", "DESC")
        found = self.log.rows(
            f"SELECT seq FROM events WHERE run = ? {'AND type = ?' if kind else ''} AND seq {beyond} ?"
            f" ORDER BY seq {order} LIMIT 1 OFFSET ?",
            (self.name, *([kind.type] if kind else []), seq, abs(steps) - 1),
        )
        return found[0][0] if found else None

"""A run as of one event: the one thing that every screen shows."""

import gc
import time
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import TypeVar

import numpy as np

from ....engine.loop.fold import Fold
from ....engine.loop.replay import advance, first_step
from ....engine.loop.snapshots import Snapshots
from ....engine.state.state import Candidate, State
from ....eventlog import events as ev
from ....eventlog.reader import Log
from ....eventlog.records import Record
from .index import EventIndex

E = TypeVar("E", bound=ev.Event)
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
        self.blamed: int | None = None
        self.highlight: tuple[str, str] | None = None
        """A tab of the Candidate screen, and a text to find in it when it is next shown."""
        self.events = EventIndex(name)
        """The run's own. Their numbers have gaps where another run wrote to the log."""
        self.improvements = EventIndex.of_type(name, ev.BestChanged)
        self.record = lru_cache(512)(self._record)
        self.notes: list[str] = []
        """What the engine printed as it started."""
        self.first, self.last = log.span(name)
        self.live = False
        """Whether an engine holds the run now."""
        self._snapshots = Snapshots(log, name)
        self._next: Fold | None = None
        """An earlier fold on its way to the goal. The screens keep the old one until it is there."""
        self._jumps = False
        """The way to the goal starts from a snapshot, which is still to be restored."""
        self._prefetched: dict[int, Fold] = {}
        """Snapshots that were restored ahead of need, by their event."""
        self._previous: Fold | None = None
        """The fold last shown. Freeing it takes a while, so that waits for an idle moment too."""
        self.fold = self._restored(self.last)
        if self.run.events == self.run.seq - self.first + 1:  # No gaps, so a long run need not be scanned.
            self.events.add(np.arange(self.first, self.run.seq + 1), self.run.seq)
        self.poll()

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
        return self._next is not None or self.run.seq != self.goal

    @property
    def read(self) -> int:
        """How far the folding has come."""
        return (self._next or self.fold).run.seq

    @property
    def reached(self) -> int:
        """Where the timeline stands: at the goal, unless the run is still being read."""
        return self.goal if self.rewound else self.read

    @property
    def status(self) -> str:
        run = self.run
        if run.going and run.seq == self.last and not self.live:
            return "interrupted"
        return "stopping" if run.status == "running" and run.stopping else run.status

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
        """Look for new events. An engine records its end before it releases its lock, so the lock is checked first."""
        known, self.live = self.last, self.log.is_live(self.name)
        self.last = self.log.span(self.name)[1]
        self.live = self.live or (self.last > known and self.log.is_live(self.name))
        self.events.read(self.log, self.last)
        self.improvements.read(self.log, self.last)

    def counterpart(self) -> str:
        """What the run is most likely to be compared with: its source, or else the latest other run."""
        forked, others = self.latest(ev.RunForked), [each for each in self.log.run_names() if each != self.name]
        return forked.source if isinstance(forked, ev.RunForked) else others[-1] if others else f"{self.name}:0"

    def shifted(self, seq: int, steps: int) -> int:
        """The run's event that many after `seq`, or before it. It stops at either end."""
        seqs = self.events.seqs
        return seqs[max(0, min(self.events.count(seq) - 1 + steps, len(seqs) - 1))]

    def distance(self, start: int, end: int) -> int:
        """In the run's own events."""
        return self.events.count(end) - self.events.count(start)

    def go(self, seq: int | None) -> None:
        """Aim at the run's last event at or before `seq`. `work` gets there."""
        self.target = None if seq is None or seq >= self.last else self.shifted(seq, 0)
        self._next, self._jumps = None, not self._is_near(self.goal)

    @property
    def far(self) -> bool:
        """The next `work` begins by restoring so many candidates that the user should first see that it has begun."""
        is_ready = self._snapshots.latest(self.goal) in self._prefetched
        return self._jumps and not is_ready and len(self.events.seqs) > _LONG_RUN

    def work(self, seconds: float = float("inf")) -> None:
        """Fold towards the goal for about that long."""
        if self._jumps:
            self._next, self._jumps = self._restored(self.goal), False
        until, fold = time.monotonic() + seconds, self._next or self.fold
        records = self.log.records(self.name, fold.run.seq, self.goal)
        while batch := list(islice(records, _BATCH)):
            advance(fold, batch)
            self._snapshots.take(fold)
            if time.monotonic() > until and fold.run.seq < self.goal:
                return
        if self._next:
            self._previous, self.fold, self._next = self.fold, fold, None

    def prefetch(self, places: Iterable[int]) -> None:
        """Use an idle moment to make the way to one more of those events quicker."""
        wanted = [self._snapshots.latest(seq) for seq in places if not self._is_near(seq)]
        self._previous, self._prefetched = None, {seq: fold for seq, fold in self._prefetched.items() if seq in wanted}
        if missing := [seq for seq in wanted if seq not in self._prefetched]:
            self._prefetched[missing[0]] = self._restored(missing[0])
            gc.collect(1)  # Or else the next key would pay for the collector's first look at it.

    def _is_near(self, seq: int) -> bool:
        return self.run.seq <= seq and self.distance(self.run.seq, self._snapshots.latest(seq)) <= NEAR

    def _restored(self, seq: int) -> Fold:
        ready = self._prefetched.pop(self._snapshots.latest(seq), None)
        return ready or self._snapshots.restore(seq) or first_step(self.log, self.name, self.first, {})

    def _record(self, seq: int) -> Record:
        return self.log.select("seq = ?", (seq,))[0]

    def event(self, seq: int, kind: type[E]) -> E:
        event = self.record(seq).event
        assert isinstance(event, kind)
        return event

    def latest(self, *kinds: type[ev.Event]) -> ev.Event | None:
        """The run's last event of those kinds, wherever the timeline stands."""
        where = "run = ? AND type = ? ORDER BY seq DESC LIMIT 1"
        found = [each for kind in kinds for each in self.log.select(where, (self.name, kind.type))]
        return max(found, key=lambda each: each.seq).event if found else None

    def adjacent(self, kind: type[ev.Event], direction: int) -> int | None:
        """The next event of that kind after the goal, or the last before it."""
        side, order = (">", "ASC") if direction > 0 else ("<", "DESC")
        found = self.log.rows(
            f"SELECT seq FROM events WHERE run = ? AND type = ? AND seq {side} ? ORDER BY seq {order} LIMIT 1",
            (self.name, kind.type, self.goal),
        )
        return found[0][0] if found else None

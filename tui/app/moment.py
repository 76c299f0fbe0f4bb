"""A run as of one event: the one thing that every screen shows."""

import time
from itertools import islice

from ...engine.fold import Fold
from ...engine.replay import advance
from ...engine.state import Candidate, State
from ...eventlog import events as ev
from ...eventlog.reader import Log
from .checkpoints import NEAR, Checkpoints, copy_of

_RUNGS = (4096, 1024, 256)
"""On the way back to an event, a fold is kept this far before it, for the steps that tend to follow."""
_BATCH = 2000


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
        self._checkpoints = Checkpoints(log, name)
        self._rungs: list[int] = []
        self._kept_at = 0
        self._coming: Fold | None = None
        """An earlier fold on its way to the goal. The screens keep the old one until it is there."""
        self._aimed, self._left_the_end = True, False
        self.poll()
        self.fold: Fold = self._checkpoints.before(self.last)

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
    def reached(self) -> int:
        """Where the timeline stands: at the goal, unless the run is still being read."""
        return self.goal if self.rewound else (self._coming or self.fold).run.seq

    @property
    def status(self) -> str:
        run = self.run
        if run.status in ("running", "paused") and run.seq == self.last and not self.live:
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
        self._left_the_end |= not self.rewound
        self.target = None if seq is None or seq >= self.last else self.neighbour(seq + 1, -1) or self.first
        self._coming, self._aimed = None, False

    @property
    def far(self) -> bool:
        """The next `work` begins by reading a snapshot, which takes a moment in a long run."""
        return not self._aimed and self.run.events > NEAR and self._checkpoints.is_far(self.goal, self.fold)

    def work(self, seconds: float = float("inf")) -> None:
        """Fold towards the goal for about that long."""
        if not self._aimed:
            self._aim()
        until, fold = time.monotonic() + seconds, self._coming or self.fold
        while fold.run.seq < self.goal:
            stop = self._rungs[0] if self._rungs else self.goal
            records = list(islice(self.log.records(self.name, fold.run.seq, stop), _BATCH))
            advance(fold, records)
            if self._rungs and len(records) < _BATCH:
                self._checkpoints.keep(copy_of(fold))
                del self._rungs[0]
            elif len(records) == _BATCH and time.monotonic() > until:
                return
        if self._coming and self._left_the_end:
            self._checkpoints.keep(self.fold)  # The user will come back to it.
        self.fold, self._coming, self._left_the_end = fold, None, False

    def rest(self) -> None:
        """Use an idle moment to get ready for a step back."""
        if self.behind:
            return
        if self.rewound:
            self._checkpoints.prepare(self.goal - 1)
        elif self.live and self.run.events > self._kept_at + _RUNGS[0]:
            self._kept_at = self.run.events
            self._checkpoints.keep(copy_of(self.fold))

    def _aim(self) -> None:
        fold = self._checkpoints.before(self.goal, self.fold)
        self._coming, self._aimed = None if fold is self.fold else fold, True
        self._rungs = [self.goal - each for each in _RUNGS if self._coming and self.goal - 2 * each > fold.run.seq]

    def neighbour(self, seq: int, steps: int, kind: type[ev.Event] | None = None) -> int | None:
        """The run's event that many after `seq`, or before it, counting only those of a `kind` if one is given."""
        beyond, order = (">", "ASC") if steps > 0 else ("<", "DESC")
        found = self.log.rows(
            f"SELECT seq FROM events WHERE run = ? {'AND type = ?' if kind else ''} AND seq {beyond} ?"
            f" ORDER BY seq {order} LIMIT 1 OFFSET ?",
            (self.name, *([kind.type] if kind else []), seq, abs(steps) - 1),
        )
        return found[0][0] if found else None


class Changes:
    """Tells which candidates differ from when it was last asked, so that a screen need not go through them all."""

    _STRETCH = 512

    def __init__(self) -> None:
        self._seen: list[Candidate] = []

    def since(self, run: State) -> list[Candidate]:
        """Going back in time also drops candidates: those from `len(run.candidates)` on."""
        changed = []
        del self._seen[len(run.candidates) :]
        for start in range(0, len(run.candidates), self._STRETCH):
            place = slice(start, start + self._STRETCH)
            old, new = self._seen[place], run.candidates[place]
            if old != new:
                changed += [now for then, now in zip(old, new, strict=False) if then != now] + new[len(old) :]
            self._seen[place] = new
        return changed

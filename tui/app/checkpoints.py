"""Folds kept in memory, so that a step back in time need not start from a snapshot on disk."""

from copy import deepcopy

import msgspec

from ...engine import snapshots
from ...engine.fold import Fold
from ...engine.replay import first_step
from ...eventlog.reader import Log

KEPT = 6
NEAR = 2000
"""Events that are always quicker to fold than a snapshot is to read."""


class Checkpoints:
    def __init__(self, log: Log, run: str) -> None:
        self._log, self._run = log, run
        self._kept: list[Fold] = []
        self._spare: tuple[Fold, Fold] | None = None
        """A kept fold, and a copy of it that was made ahead of need."""

    def keep(self, fold: Fold) -> None:
        """Nothing may advance the fold afterwards."""
        others = [each for each in self._kept if each.run.seq != fold.run.seq]
        self._kept = [*others[1 - KEPT :], fold]

    def is_far(self, seq: int, current: Fold | None) -> bool:
        """Whether a snapshot is likely to be the quicker way to that event."""
        nearest = self._nearest(seq, current)
        return nearest is None or seq - nearest.run.seq > NEAR + nearest.run.events // snapshots.SPACING

    def before(self, seq: int, current: Fold | None = None) -> Fold:
        """The nearest fold at or before that event, for the caller to advance. It may be `current` itself."""
        nearest = self._nearest(seq, current)
        if self.is_far(seq, current):
            self._kept, self._spare = [], None  # They share nothing with a new fold, and may fill much memory.
            saved = snapshots.restore(self._log, self._run, seq, {})
            if saved and (nearest is None or saved.run.seq > nearest.run.seq):
                return saved
        if nearest is None:
            return first_step(self._log, self._run, seq, {})
        if nearest is current:
            return nearest
        self.keep(nearest)
        spare, self._spare = self._spare, None
        return spare[1] if spare and spare[0] is nearest else copy_of(nearest)

    def prepare(self, seq: int) -> None:
        """Make the way to that event quicker."""
        nearest = self._nearest(seq, None)
        if nearest and not (self._spare and self._spare[0] is nearest):
            self._spare = nearest, copy_of(nearest)

    def _nearest(self, seq: int, current: Fold | None) -> Fold | None:
        usable = [each for each in (current, *self._kept) if each and each.run.seq <= seq]
        return max(usable, key=lambda each: each.run.seq, default=None)


def copy_of(fold: Fold) -> Fold:
    """Candidates are frozen, so the two folds share them."""
    run = fold.run
    ready: dict[int, object] = {id(each): each for each in (run.texts, run.task, run.settings)}
    for each in (run.candidates, run.ranking, run.improvements, run.backlog, run.programs):
        ready[id(each)] = each.copy()
    ready[id(run.children)] = {parent: children.copy() for parent, children in run.children.items()}
    policies = {
        role: msgspec.msgpack.decode(msgspec.msgpack.encode(policy), type=type(policy))
        for role, policy in fold.policies.items()
    }
    return Fold(deepcopy(run, ready), policies, fold.plugins, fold.outdated)

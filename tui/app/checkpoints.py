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

    def keep(self, fold: Fold) -> None:
        """Nothing may advance the fold afterwards."""
        others = [each for each in self._kept if each.run.seq != fold.run.seq]
        self._kept = [*others[1 - KEPT :], fold]

    def before(self, seq: int, current: Fold | None = None) -> Fold:
        """The nearest fold at or before that event, for the caller to advance. It may be `current` itself."""
        usable = [each for each in (current, *self._kept) if each and each.run.seq <= seq]
        nearest = max(usable, key=lambda each: each.run.seq, default=None)
        if nearest is None or seq - nearest.run.seq > NEAR + nearest.run.events // snapshots.SPACING:
            saved = snapshots.restore(self._log, self._run, seq, {})
            if nearest is None or (saved and saved.run.seq > nearest.run.seq):
                return saved or first_step(self._log, self._run, seq, {})
        if nearest is current:
            return nearest
        self.keep(nearest)
        return copy_of(nearest)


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

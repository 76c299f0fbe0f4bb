"""A run's scores as arrays to plot, kept up to date at the cost of what has changed."""

from itertools import chain
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from ...engine.changes import Changes
from ...engine.holdout import TEST, held_out
from ...engine.state import State
from .moment import Moment

AXES = ("candidates", "evaluations", "time", "cost")


class Scores:
    def __init__(self) -> None:
        self._changes = Changes()
        self._table = np.empty((0, 4))
        """A row a candidate: its score, then the run's evaluations, seconds and cost when it got it."""
        self._tests: dict[tuple[int, float | None], float | None] = {}

    def update(self, run: State) -> None:
        changed, size = self._changes.since(run.candidates), len(run.candidates)
        if size != len(self._table):
            self._table = np.concatenate((self._table[:size], np.empty((max(0, size - len(self._table)), 4))))
        if changed:
            places = np.fromiter(map(attrgetter("id"), changed), int, len(changed))
            self._table[places, 0] = np.fromiter(map(attrgetter("score"), changed), float, len(changed))
            settled = chain.from_iterable(map(attrgetter("settled_at"), changed))
            self._table[places, 1:] = np.fromiter(settled, float, 3 * len(changed)).reshape(-1, 3)

    def points(self, axis: str) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
        """The scored candidates' numbers, places and scores, in the order of the axis."""
        numbers = np.flatnonzero(~np.isnan(self._table[:, 0]))
        if axis == "candidates":
            return numbers, numbers.astype(float), self._table[numbers, 0]
        places = self._table[numbers, AXES.index(axis)]
        order = np.argsort(places, kind="stable")
        return numbers[order], places[order], self._table[numbers[order], 0]

    def test_score(self, moment: Moment, candidate: int) -> float | None:
        """On the hidden test set. The fold drops it, so it comes from the log."""
        key = candidate, moment.run.candidates[candidate].score
        if key not in self._tests:
            self._tests[key] = held_out(moment.log, moment.run, candidate).get(TEST)
        return self._tests[key]


def records(run: State, scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """The places of the scores that beat all before them."""
    merits = scores * run.merit(1)
    return np.flatnonzero(np.append(True, merits[1:] > np.maximum.accumulate(merits)[:-1])[: len(scores)])

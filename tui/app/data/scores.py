"""A run's scores as arrays to plot, kept up to date at the cost of what has changed."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from ....engine.loop.changes import Changes
from ....engine.registry import TUNE
from ....engine.reports.holdout import TEST, held_out
from ....engine.state.state import CLEANUP, INITIAL, Candidate, State
from .moment import Moment


def axes(run: State) -> dict[str, float]:
    """What scores can be plotted against, and how far the run has come on each. Cost is first if all of it is known."""
    usage = run.usage
    found = {"candidates": len(run.candidates) - 1, "evaluations": usage.full_evaluations, "time": run.elapsed}
    found = found | {"cost": usage.cost} if usage.unpriced_calls else {"cost": usage.cost} | found
    return {axis: end for axis, end in found.items() if end or axis in ("candidates", "evaluations")}


class _Column:
    """A number for each candidate. It is brought up to date only when it is asked for."""

    def __init__(self, value: Callable[[Candidate], float | None]) -> None:
        self._value, self._changes, self._values = value, Changes(), np.empty(0)
        self.seq = 0

    def of(self, run: State) -> NDArray[np.float64]:
        if run.seq == self.seq:
            return self._values
        changed, size = self._changes.since(run.candidates), len(run.candidates)
        if size != len(self._values):
            self._values = np.append(self._values[:size], np.empty(max(0, size - len(self._values))))
        places = np.fromiter(map(attrgetter("id"), changed), int, len(changed))
        self._values[places] = np.fromiter(map(self._value, changed), float, len(changed))
        self.seq = run.seq
        return self._values


class Scores:
    def __init__(self) -> None:
        self._scores = _Column(attrgetter("score"))
        self._tuned = _Column(lambda each: each.model == TUNE)
        self._places = {
            "evaluations": _Column(lambda each: each.settled_at[0]),
            "time": _Column(lambda each: each.settled_at[1]),
            "cost": _Column(lambda each: each.settled_at[2]),
        }
        self._tests: dict[object, float | None] = {}

    def points(self, run: State, axis: str, tuned: bool) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The places and scores of the tuner's scored candidates, or of the others."""
        scores = self._scores.of(run)
        numbers = np.flatnonzero(~np.isnan(scores) & (self._tuned.of(run) == tuned))
        return self._places_of(run, axis, numbers), scores[numbers]

    def _places_of(self, run: State, axis: str, numbers: NDArray[np.intp]) -> NDArray[np.float64]:
        return numbers.astype(float) if axis == "candidates" else self._places[axis].of(run)[numbers]

    def bests(self, run: State, axis: str) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
        """The number, place and score of each best in turn, and of the last again where the run stands."""
        assert run.best
        numbers = np.array([*run.improvements, run.best.id, run.best.id])
        places = self._places_of(run, axis, numbers)
        places[-1] = axes(run)[axis]
        return numbers, np.maximum.accumulate(places), self._scores.of(run)[numbers]

    def prefetch(self, run: State) -> None:
        """Read one more axis for the first time, so that turning to it is quick."""
        if column := next((each for each in self._places.values() if not each.seq), None):
            column.of(run)

    def test_score(self, moment: Moment, candidate: int) -> float | None:
        """On the hidden test set. The fold drops it, so it comes from the log."""
        each = moment.run.candidates[candidate]
        key = candidate, each.score, each.settled_at
        if key not in self._tests:
            self._tests[key] = held_out(moment.log, moment.run, candidate).get(TEST)
        return self._tests[key]


def operator_of(candidate: Candidate) -> str:
    """The tuner's candidates are recorded as `improve`, which would mix them up with the paid ones."""
    return CLEANUP if CLEANUP in candidate.tags else TUNE if candidate.model == TUNE else candidate.operator


def confirmed(candidate: Candidate) -> bool:
    """Whether fresh measurements showed its gain."""
    return bool(candidate.repeats) and not candidate.passed_over and candidate.operator != INITIAL


def gained(run: State, new: Candidate, old: Candidate) -> bool:
    """Repeats can confirm a gain that is too small to tell from two single measurements."""
    return run.improves(new.score, old.score) or (confirmed(new) and run.beats(new.score, old.score))

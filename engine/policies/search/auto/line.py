"""A line: the programs that descend from one start, and how it has gained."""

import msgspec

from ....state.state import Candidate, State
from ..method import is_gain

LINE = "line"
"""The tag that names a candidate's line, by the id of the line's first program."""
MAX_ATTEMPTS = 50
AFTER_GAIN, AFTER_TIE, AFTER_LOSS = 2, 1.5, 0.85
"""Ambition holds steady where one change in five gains."""
MAX_AMBITION = 6
STALLED_AFTER = 3
"""Times the usual wait for a gain. A steady climb waits that long once in twenty."""


class Line(msgspec.Struct):
    """Scores here are merits, so more is better."""

    root: int
    first: float
    best: float
    """As of its last real gain."""
    head: int
    """The program to build on: its best, or a later one that ties with that."""
    steps: int = 0
    """Paid candidates, less those that debugged another."""
    stall: int = 0
    """Steps since its last gain."""
    gains: int = 0
    ambition: float = 1.0
    """The odds that a prompt asks for a large change. They rise with a gain or a tie, and fall with a loss."""
    credit: float = 0.0
    """Toward the next such prompt, so that they come evenly."""
    attempts: list[int] = []

    @classmethod
    def starting_at(cls, run: State, candidate: Candidate) -> "Line":
        merit = run.rank(candidate.id)[0]
        return cls(candidate.id, merit, merit, candidate.id)

    @property
    def climb(self) -> int:
        """The steps that it took to reach its best."""
        return self.steps - self.stall

    @property
    def patience(self) -> float:
        """The steps without a gain that are no sign of a stall, at its own rate of gains."""
        return max(self.climb / 2, STALLED_AFTER * self.climb / max(1, self.gains))

    def is_improved_by(self, run: State, candidate: Candidate) -> bool:
        return is_gain(run, candidate, run.merit(self.best))

    @property
    def ambitious(self) -> bool:
        return self._next_credit >= 1

    @property
    def _next_credit(self) -> float:
        return self.credit + self.ambition / (1 + self.ambition)

    def chosen(self, candidate: Candidate) -> None:
        self.attempts = [*self.attempts, candidate.id][-MAX_ATTEMPTS:]
        if candidate.operator != "debug":
            self.credit = self._next_credit % 1

    def step(self) -> None:
        self.steps += 1
        self.stall += 1

    def gain(self, run: State, candidate: Candidate) -> None:
        """A free gain moves the head, and says nothing of whether the model is still gaining."""
        self.head, self.best = candidate.id, run.rank(candidate.id)[0]
        if run.is_paid(candidate):
            self.stall, self.gains = 0, self.gains + 1
            self._adapt(AFTER_GAIN)

    def miss(self, run: State, candidate: Candidate, drift_after: int) -> None:
        """On a plateau the line moves on to each program that is no worse, so that it can cross."""
        ties = not candidate.passed_over and run.rank(candidate.id)[0] >= self.best
        if run.is_paid(candidate):
            self._adapt(AFTER_TIE if ties else AFTER_LOSS)
        if ties and 0 < drift_after <= self.stall:
            self.head = candidate.id

    def _adapt(self, factor: float) -> None:
        self.ambition = min(max(self.ambition * factor, 1 / MAX_AMBITION), MAX_AMBITION)

"""The share and the yield of each model and operator, kept up to date from the candidates that changed."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ....engine.loop.changes import Changes
from ....engine.state.state import INITIAL, Candidate, State
from .scores import gained


@dataclass
class Yield:
    kind: str
    """`model` or `operator`."""
    name: str
    made: int = 0
    judged: int = 0
    scored: int = 0
    challenges: int = 0
    """Judged children of a parent that has a score."""
    gains: int = 0
    """Those that are a real gain on it."""
    bests: int = 0
    nanodollars: int = 0
    """A whole number, so that going back in time takes off exactly what was added."""


class _Outcome(NamedTuple):
    model: str
    operator: str
    judged: bool
    scored: bool
    challenge: bool
    gain: bool


class Yields:
    def __init__(self) -> None:
        self._changes = Changes()
        self._judge: object = None
        self._entered: list[tuple[Candidate, _Outcome]] = []
        self._outcomes: Counter[_Outcome] = Counter()
        self._costs: Counter[_Outcome] = Counter()
        self._bests: Counter[tuple[str, str]] = Counter()
        self._improvements: list[int] = []

    def of(self, run: State) -> list[Yield]:
        """Models, then operators, the busiest first."""
        self._follow_candidates(run)
        self._follow_bests(run)
        rows: dict[tuple[str, str], Yield] = {}
        for outcome, count in self._outcomes.items():
            for key in _keys(outcome) if count else ():
                row = rows.setdefault(key, Yield(*key, bests=self._bests[key]))
                row.made += count
                row.judged += count * outcome.judged
                row.scored += count * outcome.scored
                row.challenges += count * outcome.challenge
                row.gains += count * outcome.gain
                row.nanodollars += self._costs[outcome]
        return sorted(rows.values(), key=lambda row: (row.kind, -row.made, row.name))

    def _follow_candidates(self, run: State) -> None:
        entered = self._entered
        while len(entered) > len(run.candidates):
            self._count(*entered.pop(), -1)
        if run.judge != self._judge:  # What counts as a gain has changed for all.
            self._changes, self._judge = Changes(), run.judge
        stale: list[int] = []
        for candidate in self._changes.since(run.candidates):
            if candidate.id < len(entered) and entered[candidate.id][0].score != candidate.score:
                stale += run.children.get(candidate.id, ())  # Whether they beat it has to be judged again.
            self._enter(run, candidate)
        for child in stale:
            self._enter(run, run.candidates[child])

    def _follow_bests(self, run: State) -> None:
        known = len(self._improvements)
        if run.improvements[:known] != self._improvements:
            known, self._bests = 0, Counter()
        self._bests.update(key for each in run.improvements[known:] for key in _keys(self._entered[each][1]))
        self._improvements = list(run.improvements)

    def _enter(self, run: State, candidate: Candidate) -> None:
        parent = None if candidate.parent is None else run.candidates[candidate.parent]
        judged, scored = candidate.status != "pending", candidate.score is not None
        challenge = judged and parent is not None and parent.score is not None
        gain = parent is not None and challenge and gained(run, candidate, parent)
        outcome = _Outcome(candidate.model or "unknown", candidate.operator, judged, scored, challenge, gain)
        if candidate.id < len(self._entered):
            self._count(*self._entered[candidate.id], -1)
        self._entered[candidate.id : candidate.id + 1] = [(candidate, outcome)]
        self._count(candidate, outcome, 1)

    def _count(self, candidate: Candidate, outcome: _Outcome, sign: int) -> None:
        self._outcomes[outcome] += sign
        if candidate.cost:
            self._costs[outcome] += sign * round(candidate.cost * 1e9)


def _keys(outcome: _Outcome) -> list[tuple[str, str]]:
    return [] if outcome.operator == INITIAL else [("model", outcome.model), ("operator", outcome.operator)]

"""Which candidates match what the user typed."""

import operator
import re
from collections.abc import Callable

from ....engine.loop.changes import Changes
from ....engine.state.state import Candidate, State

_BOUND = re.compile(r"([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)")
_SIGNS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class CandidateFilter:
    """Every word must be found in a candidate, none that starts with `!` may, and `>2.5` bounds its score."""

    def __init__(self, typed: str) -> None:
        self.typed = typed
        self._bounds = [(_SIGNS[sign], float(number)) for sign, number in _BOUND.findall(typed.lower())]
        self._words = _BOUND.sub(" ", typed.lower()).split()
        self._changes = Changes()
        self._passed: set[int] = set()

    def matches(self, run: State) -> list[int]:
        for candidate in self._changes.since(run.candidates):
            (self._passed.add if self._passes(run, candidate) else self._passed.discard)(candidate.id)
        return sorted(each for each in self._passed if each < len(run.candidates))

    def _passes(self, run: State, candidate: Candidate) -> bool:
        if not all(candidate.score is not None and holds(candidate.score, bound) for holds, bound in self._bounds):
            return False
        if not self._words:
            return True
        tags = (f"{name}={value}" for name, value in candidate.tags.items())
        facts = f"#{candidate.id}", candidate.status, candidate.operator, candidate.model, candidate.gene, *tags
        known = " ".join(filter(None, (*facts, run.texts[candidate.plan], run.texts[candidate.feedback]))).lower()
        return all(word[1:] not in known if word[0] == "!" and word[1:] else word in known for word in self._words)

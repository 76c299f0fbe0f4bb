"""Where a program lies on the grid of MAP-Elites."""

from collections.abc import Sequence

import msgspec

from ...state.state import Candidate, State
from .sampling import scaled

BUILT_IN = ("complexity", "diversity", "score", "combined_score")
SLACK = 0.1
"""The part of a bin by which a range may outgrow the grid before every cell is worked out again."""

Point = tuple[float | None, ...]
"""A value of each feature, or None where the program has no such metric."""
Cell = tuple[int, ...]
Range = tuple[float, float]


class Shape(msgspec.Struct, frozen=True, array_like=True):
    length: int
    lines: int
    characters: str

    @classmethod
    def of(cls, code: str) -> "Shape":
        return cls(len(code), code.count("\n"), "".join(sorted(set(code))))

    def distance(self, other: "Shape") -> float:
        unshared = 0 if self.characters == other.characters else len(set(self.characters) ^ set(other.characters))
        return 0.1 * abs(self.length - other.length) + 10 * abs(self.lines - other.lines) + 0.5 * unshared


def measure(run: State, candidate: Candidate, features: Sequence[str], references: dict[int, Shape]) -> Point:
    """A task's metric goes before a built-in feature of the same name."""

    def value(feature: str) -> float | None:
        if feature in candidate.metrics or feature not in BUILT_IN:
            return candidate.metrics.get(feature)
        if feature == "complexity":
            return float(len(run.texts[candidate.code]))
        if feature == "diversity":
            shape = Shape.of(run.texts[candidate.code])
            distances = [shape.distance(other) for each, other in references.items() if each != candidate.id]
            return sum(distances) / max(1, len(distances))
        return candidate.score

    return tuple(map(value, features))


class Axis(msgspec.Struct):
    bins: int
    seen: Range | None = None
    drawn: Range | None = None
    """The range that cells were last worked out for."""

    def see(self, value: float | None) -> None:
        if value is not None:
            low, high = self.seen or (value, value)
            self.seen = min(low, value), max(high, value)

    @property
    def outgrown(self) -> bool:
        if self.seen is None or self.drawn is None:
            return self.seen != self.drawn
        seen, drawn = (high - low for low, high in (self.seen, self.drawn))
        return seen - drawn > drawn * SLACK / self.bins

    def bin_of(self, value: float | None) -> int:
        if value is None or self.drawn is None:
            return 0
        return min(self.bins - 1, int(scaled(value, *self.drawn) * self.bins))

"""An island's programs: who is admitted, and who becomes a parent."""

from bisect import bisect_left
from random import Random
from typing import NamedTuple

import msgspec

from ....state.state import State
from .distance import distances

NEIGHBOURS = 5
MIN_NOVELTY = 0.001


class Preset(NamedTuple):
    fitness: float
    novelty: float
    protected: float


FIRST_PRESET = "fitness"
PRESETS = {
    FIRST_PRESET: Preset(1.0, 0.0, 0.2),
    "balanced": Preset(0.7, 0.3, 0.2),
    "quality": Preset(0.8, 0.2, 0.3),
    "diversity": Preset(0.5, 0.5, 0.1),
    "pareto": Preset(0.8, 0.2, 0.2),
    "exploration": Preset(0.5, 0.5, 0.05),
}


class Archive(msgspec.Struct):
    preset: str = FIRST_PRESET
    members: list[int] = []
    """Best first."""
    merits: list[float] = []
    distances: list[list[float]] = []
    """The distance between each two members, kept so that no decision reads a program."""

    def offer(self, run: State, candidate: int, size: int) -> None:
        """When full, a newcomer challenges the most similar unprotected member. A new best always gets in."""
        merit, preset = run.rank(candidate)[0], PRESETS[self.preset]
        hopeless = len(self.members) >= size and not preset.novelty and merit <= self.merits[-1]
        if hopeless or candidate in self.members:
            return
        place = sum(other >= merit for other in self.merits)
        self._insert(place, candidate, merit, distances(run, candidate, self.members))
        if len(self.members) <= size:
            return
        elite = self.elite_scores()
        others = [each for each in range(len(self.members)) if each != place]
        protected = {0, *sorted(others, key=lambda each: -elite[each])[: int(preset.protected * size)]}
        rival = min((each for each in reversed(others) if each not in protected), key=self.distances[place].__getitem__)
        self._remove(rival if place == 0 or elite[place] > elite[rival] else place)

    def novelties(self) -> list[float]:
        """Each member's mean distance to its nearest neighbours."""
        nearest = (sorted(row)[1 : NEIGHBOURS + 1] for row in self.distances)
        return [sum(each) / len(each) if each else 0.0 for each in nearest]

    def elite_scores(self) -> list[float]:
        preset = PRESETS[self.preset]
        ranks = zip(_percentiles(self.merits), _percentiles(self.novelties()), strict=True)
        return [preset.fitness * fitness + preset.novelty * novelty for fitness, novelty in ranks]

    def parent(self, mode: str, rng: Random) -> int:
        count = len(self.members)
        if mode == "exploit":
            return rng.choice(self.members[: max(1, count // 4)])
        if mode == "balanced" and rng.random() < 0.5:
            return rng.choice(self.members[: min(max(1, count // 5), 10)])
        return rng.choices(self.members, [max(novelty, MIN_NOVELTY) for novelty in self.novelties()])[0]

    def unlike(self, parent: int, count: int) -> list[int]:
        """The members of the better half that are farthest from the parent."""
        if parent not in self.members:
            return []
        own = self.members.index(parent)
        pool = [each for each in range(len(self.members)) if each != own][: max(4, len(self.members) // 2)]
        return [self.members[each] for each in sorted(pool, key=lambda each: -self.distances[own][each])[:count]]

    def _insert(self, place: int, candidate: int, merit: float, row: list[float]) -> None:
        for other, apart in zip(self.distances, row, strict=True):
            other.insert(place, apart)
        self.distances.insert(place, [*row[:place], 0.0, *row[place:]])
        self.members.insert(place, candidate)
        self.merits.insert(place, merit)

    def _remove(self, place: int) -> None:
        del self.members[place], self.merits[place], self.distances[place]
        for row in self.distances:
            del row[place]


def _percentiles(values: list[float]) -> list[float]:
    """The share of the other values that lie below each, so that equal values rank equally."""
    ordered = sorted(values)
    return [bisect_left(ordered, value) / max(1, len(values) - 1) for value in values]

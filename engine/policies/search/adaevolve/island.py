"""An island's improvement signal, and the bandit that shares candidates among islands."""

import math
from random import Random
from typing import Annotated

import msgspec
from msgspec import Meta

from ....settings import Count, Share
from ...policy import Options
from ..method import Amount
from .archive import Archive

EPSILON = 1e-8
MIN_VISITS = 3


class AdaEvolveOptions(Options, frozen=True):
    islands: Annotated[int, Meta(ge=1, le=64)] = 2
    """Islands at the start."""
    max_islands: Annotated[int, Meta(ge=1, le=64)] = 5
    """No island is spawned beyond this many."""
    size: Annotated[int, Meta(ge=2, le=200)] = 20
    """Programs on an island."""
    decay: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    """What each candidate leaves of its island's signal, reward and visits."""
    min_intensity: Share = 0.15
    """The least chance of exploring."""
    max_intensity: Share = 0.5
    """The greatest. Make the two equal to turn adaptation off."""
    sensitivity: Annotated[float, Meta(ge=0)] = 10.0
    """How strongly the signal lowers that chance. 1 gives the paper's formula."""
    exploration: Annotated[float, Meta(ge=0)] = 1.41
    """The weight of the bandit's bonus for little-used islands."""
    migration_interval: Count = 15
    """Candidates between migrations."""
    migrants: Amount = 5
    """Programs that each island sends to the next."""
    spawn_after: Count = 30
    """Candidates in a row that improve no island, after which one is spawned."""
    tries: Count = 3
    """Candidates that one step may take, each shown the failure before it."""
    window: Count = 10
    """The recent candidates that tell whether the search has stalled."""
    stall: Share = 0.12
    """It has if fewer than this share of them set a new best. 0 turns tactics off."""
    tactics: Count = 3
    """Tactics that the guide is asked for at a time."""
    tactic_uses: Count = 2
    """Candidates for each tactic."""
    guide_share: Share = 0.25
    """The guide is not asked while it has taken more than this share of the calls or the cost."""

    def __post_init__(self) -> None:
        if self.min_intensity > self.max_intensity:
            raise ValueError("min_intensity must not exceed max_intensity")


class Island(msgspec.Struct):
    archive: Archive = msgspec.field(default_factory=Archive)
    best: float | None = None
    """A merit, so more is better."""
    signal: float = 0.0
    reward: float = 0.0
    decayed_visits: float = 0.0
    visits: int = 0
    """Candidates chosen here, those in flight included."""
    improvements: int = 0

    def improves(self, merit: float | None) -> bool:
        return merit is not None and (self.best is None or merit > self.best)

    def step(self, merit: float | None, decay: float) -> None:
        """Update the signal. A failure or a worse child adds nothing to it, so it fades in a stall."""
        self.signal = decay * self.signal + (1 - decay) * self._gain(merit, self.best) ** 2
        if self.improves(merit):
            self.best = merit

    def credit(self, merit: float | None, global_best: float | None, decay: float) -> None:
        """Update the bandit, before `step`. Gains are measured against the global best, so weak islands gain less."""
        self.reward = decay * self.reward + self._gain(merit, global_best)
        self.decayed_visits = decay * self.decayed_visits + 1
        self.improvements += self.improves(merit)

    def intensity(self, options: AdaEvolveOptions) -> float:
        """The chance of exploring."""
        span = options.max_intensity - options.min_intensity
        return options.min_intensity + span / (1 + options.sensitivity * math.sqrt(self.signal + EPSILON))

    def mode(self, options: AdaEvolveOptions, rng: Random) -> str:
        if rng.random() < self.intensity(options):
            return "explore"
        return "exploit" if rng.random() < 0.7 else "balanced"

    def upper_bound(self, steps: int, exploration: float) -> float:
        mean = self.reward / self.decayed_visits if self.decayed_visits else 0.0
        return mean + exploration * math.sqrt(math.log(steps + 1) / self.visits)

    def _gain(self, merit: float | None, scale: float | None) -> float:
        if merit is None or not self.improves(merit):
            return 0.0
        if self.best is None or scale is None:
            return 1.0
        return min(1.0, (merit - self.best) / (abs(scale) + EPSILON))


def next_island(islands: list[Island], exploration: float, rng: Random) -> int:
    if untried := [number for number, island in enumerate(islands) if island.visits < MIN_VISITS]:
        return rng.choice(untried)
    steps = sum(island.visits for island in islands)
    return max(range(len(islands)), key=lambda number: islands[number].upper_bound(steps, exploration))

"""Random numbers for a decision. Most decisions draw none, and seeding costs more than they do."""

from random import Random
from typing import Any


class LazyRandom(Random):
    """It gives the numbers of `Random(seed)`, and is seeded at the first of them."""

    def __init__(self, seed: str | None = None) -> None:
        self._due = seed
        self.gauss_next = None

    def seed(self, *given: Any, **named: Any) -> None:
        self._due = None
        super().seed(*given, **named)

    def random(self) -> float:
        if self._due:
            self.seed(self._due)
        return super().random()

    def getrandbits(self, count: int, /) -> int:
        if self._due:
            self.seed(self._due)
        return super().getrandbits(count)

    def getstate(self) -> tuple[Any, ...]:
        if self._due:
            self.seed(self._due)
        return super().getstate()

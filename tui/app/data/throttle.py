"""How often a changing run is drawn, so that watching takes little from the engine and from a slow link."""

import time
from collections.abc import Callable

MIN_INTERVAL = 0.25
MAX_INTERVAL = 2.0
CORE_SHARE = 0.07
BUSY_BYTES = 20_000
"""A second, while events come in."""
IDLE_BYTES = 600
"""A second, while only clocks move."""


class Throttle:
    def __init__(self, sent: Callable[[], int]) -> None:
        self._sent = sent
        self.drawn()

    def drawn(self) -> None:
        self._at, self._cpu, self._bytes = time.monotonic(), time.process_time(), self._sent()

    @property
    def since(self) -> float:
        return time.monotonic() - self._at

    def due(self, news: bool, hurry: bool = False) -> bool:
        """Whether the last drawing has been paid for. In a `hurry`, only its bytes count."""
        work = min(MAX_INTERVAL, (time.process_time() - self._cpu) / CORE_SHARE)
        link = (self._sent() - self._bytes) / (BUSY_BYTES if news else IDLE_BYTES)
        least = 0 if hurry else max(work, MIN_INTERVAL if news else 1)
        return self.since >= max(least, min(link, 2 * MAX_INTERVAL))

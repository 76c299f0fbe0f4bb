"""A job's own time: the wall clock, less the time that it was suspended or that other work held its cores."""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress
from typing import Iterable, Iterator

MAX_STRETCH = 10  # times its limit that a starved job may take, since a job can starve itself
_WINDOW = 0.25  # the kernel reports a wait only once it is over, so shorter windows would clip them
_MIN_SUSPENSION = 0.25


class Clock:
    """It moves only by `tick`, so that no suspension can fall between noticing the time and judging it."""

    def __init__(self, cores: int, pid: int) -> None:
        self.waited = 0.0
        self._cores = cores
        self._suspended = self._suspended_in_window = 0.0
        self._before = dict(_thread_times(pid))
        self._latest: dict[str, tuple[float, float]] = {}
        self._keeper_cpu = time.process_time()
        self.started = self._window_start = self._now = time.monotonic()

    def tick(self, pause: float = 0.0) -> None:
        """Much more time than the keeper's own work and its `pause` explain means that the machine stood still."""
        now, cpu = time.monotonic(), time.process_time()
        late = now - self._now - (cpu - self._keeper_cpu) - pause
        self._now, self._keeper_cpu = now, cpu
        if late > _MIN_SUSPENSION:
            self._suspended += late
            self._suspended_in_window += late

    def sample(self, pids: Iterable[int]) -> None:
        for pid in pids:
            self._latest.update(_thread_times(pid))
        self.tick()
        if self._now - self._window_start >= _WINDOW:
            self.settle()

    def remaining(self, limit: float) -> float:
        return min(limit + self.waited, limit * MAX_STRETCH + self._suspended) - (self._now - self.started)

    def settle(self, ended: float = math.inf) -> None:
        """Add to `waited` what the job has lost since the last time."""
        self.tick()
        now = min(self._now, ended)
        ran, queued = [0.0], [0.0]
        for thread, times in self._latest.items():
            before = self._before.get(thread, (0.0, 0.0))
            ran.append(max(0.0, times[0] - before[0]))
            queued.append(max(0.0, times[1] - before[1]))
        span, wanted = max(0.0, now - self._window_start), sum(ran) + sum(queued)
        # Threads that wait for each other lose nothing: an idle machine would give no more than this.
        due = min(wanted, self._cores * span)
        starved = min(max(queued), max(0.0, 1 - sum(ran) / due) * min(span, wanted)) if due else 0.0
        self.waited += max(0.0, min(starved + self._suspended_in_window, span - max(ran)))
        self._before.update(self._latest)
        self._latest, self._window_start, self._suspended_in_window = {}, now, 0.0


def _thread_times(pid: int) -> Iterator[tuple[str, tuple[float, float]]]:
    """How long each thread has run, and how long it has waited for a core."""
    with suppress(OSError, ValueError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/schedstat", "rb", buffering=0) as file:
                ran, waited, _ = file.read(128).split()
            yield thread, (int(ran) / 1e9, int(waited) / 1e9)

"""Waiting out a model's outages and rate limits."""

import asyncio
import random
import time
from collections.abc import Callable

from .model import Model, ModelError, Reply, Request

LONGEST_BACK_OFF = 60.0
LONGEST_WAIT = 900.0
"""The most seconds of a server's Retry-After to obey before asking again."""
FIRM_WAIT = 10.0
"""After this many seconds a wait ends as soon as a later call has succeeded, since the limit has then lifted."""


class RetryingModel:
    def __init__(self, model: Model, patience: float) -> None:
        self._model = model
        self._patience = patience
        self._last_success = 0.0
        """When the latest successful attempt began."""

    async def complete(
        self, request: Request, delayed: Callable[[str, float], None], capped: bool
    ) -> tuple[Reply, float]:
        """The reply, and the seconds that its attempt took.

        Under a cap on cost, an attempt that may have been billed is not repeated here: after the wait, its error
        goes to the engine, which must find money for the next.
        """
        first_try, failures = time.monotonic(), 0
        while True:
            began = time.monotonic()
            try:
                reply = await self._model.complete(request)
            except ModelError as error:
                if error.kind != "retry":
                    raise
                if time.monotonic() - first_try >= self._patience:
                    raise ModelError("retry", f"Gave up after {self._patience:g} s of waiting. {error}") from error
                failures += 1
                back_off = min(LONGEST_BACK_OFF, 0.25 * 2 ** min(failures, 10)) * random.uniform(0.75, 1)
                wait = max(min(error.wait, LONGEST_WAIT), 0.05 * min(failures, 20)) if error.wait else back_off
                delayed(str(error), round(wait, 2))
                await self._wait(wait)
                if capped and error.maybe_billed:
                    raise
            else:
                self._last_success = max(self._last_success, began)
                return reply, time.monotonic() - began

    async def _wait(self, seconds: float) -> None:
        failed = time.monotonic()
        await asyncio.sleep(min(seconds, FIRM_WAIT))
        while self._last_success < failed and (left := failed + seconds - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 1))

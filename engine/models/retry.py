"""Waiting out a model's outages and rate limits."""

import asyncio
import random
import time
from collections.abc import Callable

from .model import Model, ModelError, Reply, Request

MAX_BACKOFF = 60.0
MAX_RETRY_AFTER = 900.0
MIN_WAIT = 10.0
"""After this many seconds a wait ends as soon as a later call has succeeded, since the limit has then lifted."""


class RetryingModel:
    def __init__(self, model: Model, patience: float) -> None:
        self._model = model
        self._patience = patience
        self._free = model.terms.input_price == model.terms.output_price == 0
        self._last_success = 0.0
        """When the latest successful attempt began."""
        self._lost, self._last_loss = 0, 0.0
        self._hold: tuple[float, str] = 0.0, ""
        """Until when new calls wait after a lost one, and why."""

    async def complete(self, request: Request, delayed: Callable[[str, float], None]) -> Reply:
        """Try until there is a reply. `delayed` hears the cause and the length of each wait.

        An attempt that may have been billed is never repeated here. Its error goes to the engine, which records its
        cost and decides whether to pay for another.
        """
        first_try, failures = time.monotonic(), 0
        if (wait := self._hold[0] - first_try) > 0:
            delayed(self._hold[1], round(wait, 2))
            await self._wait(wait)
        while True:
            began = time.monotonic()
            request.on_tokens(0)
            try:
                reply = await self._model.complete(request)
            except ModelError as error:
                if error.kind != "retry":
                    raise
                if error.maybe_billed and not self._free:
                    self._hold_back(error, began)
                    raise
                if time.monotonic() - first_try >= self._patience:
                    raise ModelError("retry", f"Gave up after {self._patience:g} s of waiting. {error}") from error
                failures += 1
                wait = _delay(error, failures, 0.25 * 2 ** min(failures, 10))
                delayed(str(error), round(wait, 2))
                await self._wait(wait)
            else:
                self._last_success = max(self._last_success, began)
                self._lost, self._hold = 0, (0.0, "")
                return reply

    def _hold_back(self, error: ModelError, began: float) -> None:
        """Only a few tries are paid for, so their back-off is steep. Calls that were lost together count once."""
        if began > self._last_loss:
            self._lost, self._last_loss = self._lost + 1, time.monotonic()
            self._hold = self._last_loss + _delay(error, self._lost, 5 ** min(self._lost, 10) / 12), str(error)

    async def _wait(self, seconds: float) -> None:
        failed = time.monotonic()
        await asyncio.sleep(min(seconds, MIN_WAIT))
        while self._last_success < failed and (left := failed + seconds - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 1))


def _delay(error: ModelError, failures: int, backoff: float) -> float:
    if error.wait:
        return max(min(error.wait, MAX_RETRY_AFTER), 0.05 * min(failures, 20))
    return min(MAX_BACKOFF, backoff) * random.uniform(0.75, 1)

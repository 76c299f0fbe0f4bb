"""Filling a screen from a read that runs in the background."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

from textual.worker import Worker

from ..widgets.dialogs import USER_ERRORS
from ..widgets.lines import Part
from ..widgets.theme import BAD, WARN
from .view import View

T = TypeVar("T")
SLOW = 0.2
"""Seconds. The result of a quicker read is soon refreshed, so it is not marked as out of date."""
COOLDOWN = 10
"""A refresh waits this many times as long as the last read took, so that watching takes little from the engine."""


class Loader(Generic[T]):
    """Runs one read at a time, and shows the screen again as each ends. The last result stays until the next is in."""

    def __init__(self, view: View) -> None:
        self.result: T | None = None
        self.error = ""
        self.seconds = 0.0
        self._view = view
        self._wanted: tuple[object, object] | None = None
        self._loaded: tuple[object, object] | None = None
        self._worker: Worker[None] | None = None
        self._refresh_at = 0.0

    @property
    def busy(self) -> bool:
        return self._worker is not None

    @property
    def note(self) -> Part:
        """For the border of a pane whose content is missing or out of date."""
        if self.error:
            return self.error, BAD
        if not self._answered:
            return "reading…", WARN
        return ("out of date", WARN) if self._loaded != self._wanted and self.seconds > SLOW else ""

    @property
    def _answered(self) -> bool:
        return bool(self._loaded and self._wanted and self._loaded[0] == self._wanted[0])

    def get(self, read: Callable[[], Awaitable[T]], key: object = None, version: object = None) -> T | None:
        """A new `key` is another question, which is read at once. A new `version` is news, which can wait."""
        self._wanted = key, version
        if not self.busy and self._loaded != self._wanted:
            if self._answered and time.monotonic() < self._refresh_at:
                return self.result
            self._worker = self._view.run_worker(partial(self._load, read, self._wanted))
        return self.result

    def reset(self) -> None:
        """Cancel the read, and forget the result."""
        if self._worker:
            self._worker.cancel()
        self.result, self.error, self._loaded, self._worker = None, "", None, None

    async def _load(self, read: Callable[[], Awaitable[T]], wanted: tuple[object, object]) -> None:
        await asyncio.sleep(0)  # Tasks may start eagerly, and `get` has yet to store this one.
        began = time.monotonic()
        try:
            self.result, self.error = await read(), ""
        except USER_ERRORS as error:
            self.result, self.error = None, str(error)
        self._loaded, self._worker, self.seconds = wanted, None, time.monotonic() - began
        self._refresh_at = time.monotonic() + COOLDOWN * self.seconds
        self._view.refill()
        self._view.set_timer(COOLDOWN * self.seconds + 0.01, self._refresh)

    def _refresh(self) -> None:
        if self._loaded != self._wanted:
            self._view.refill()

"""Keys take effect one at a time.

Over a slow link they arrive in bursts. Textual would hand a whole burst to whatever has the focus, so that the words
typed after `/` would act as commands before the dialog had opened.
"""

import asyncio

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

_TIMEOUT = 1.0
"""Seconds to wait for a widget, which may have been removed before its turn came."""


class TypeaheadApp(App[None]):
    typed: asyncio.Queue[events.Event]
    _dispatched: events.Event | None = None

    def on_load(self) -> None:
        self.typed = asyncio.Queue()

    def on_ready(self) -> None:
        self.run_worker(self._dispatch_keys(), group="keys")

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded and event is not self._dispatched:
            self.typed.put_nowait(event)
        else:
            await super().on_event(event)

    async def _dispatch_keys(self) -> None:
        await self._wait_until_idle()
        while True:
            self._dispatched = await self.typed.get()
            self.post_message(self._dispatched)
            await self._wait_until_idle()
            await self._wait_until_idle()  # What the key has caused, such as a form's being sent, takes the same way.
            self.typed.task_done()

    async def _wait_until_idle(self) -> None:
        """Follow a key's way, down to the focus and up again, until that way no longer changes."""
        before: list[MessagePump] = []
        while (way := self.key_path()) != before:
            for node in way:
                await drained(node)
            before = way

    def key_path(self) -> list[MessagePump]:
        return [self, self.screen, *(self.focused or self.screen).ancestors_with_self]


async def drained(node: MessagePump) -> None:
    done = asyncio.get_running_loop().create_future()
    if node.call_later(done.set_result, None):
        await asyncio.wait([done], timeout=_TIMEOUT)

"""Keys take effect one at a time.

Over a slow link they arrive in bursts. Textual would hand a whole burst to whatever has the focus, so that the words
typed after `/` would act as commands before the dialog had opened.
"""

import asyncio

from textual import events
from textual.app import App
from textual.message_pump import MessagePump

_PATIENCE = 1.0
"""Seconds to wait for a widget, which may have been removed before its turn came."""


class OrderlyApp(App[None]):
    typed: asyncio.Queue[events.Event]
    _in_hand: events.Event | None = None

    def on_load(self) -> None:
        self.typed = asyncio.Queue()

    def on_ready(self) -> None:
        self.run_worker(self._hand_on())

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded and event is not self._in_hand:
            self.typed.put_nowait(event)
        else:
            await super().on_event(event)

    async def _hand_on(self) -> None:
        await self._come_to_rest()
        while True:
            self._in_hand = await self.typed.get()
            self.post_message(self._in_hand)
            await self._come_to_rest()
            await self._come_to_rest()  # What the key has caused, such as a form's being sent, takes the same way.
            self.typed.task_done()

    async def _come_to_rest(self) -> None:
        """Follow a key's way, down to the focus and up again, until that way no longer changes."""
        before: list[MessagePump] = []
        while (way := self.way_of_keys()) != before:
            for node in way:
                await _caught_up(node)
            before = way

    def way_of_keys(self) -> list[MessagePump]:
        return [self, self.screen, *(self.focused or self.screen).ancestors_with_self]


async def _caught_up(node: MessagePump) -> None:
    done = asyncio.get_running_loop().create_future()
    if node.call_later(done.set_result, None):
        await asyncio.wait([done], timeout=_PATIENCE)

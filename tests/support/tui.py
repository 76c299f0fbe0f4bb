"""Driving the TUI without a terminal.

async with watching(db) as tui:
    await tui.press("2", "b")
    assert "★" in tui.text
"""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from evolog.eventlog.reader import Log
from evolog.tui.app.data.moment import Moment
from evolog.tui.app.shell.app import Evolog
from evolog.tui.app.shell.typeahead import drained


class Tui:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.frame = app, pilot, app.frame
        self._waiting, self._handled = False, app._wait_until_idle
        app._wait_until_idle = self._between_keys

    async def _between_keys(self):
        """Or the speed of the machine would decide whether a key finds the rows that the one before it asked for."""
        await self._handled()
        while self._waiting and self.busy:
            await asyncio.sleep(0.002)

    @property
    def moment(self):
        return self.frame.moment

    @property
    def view(self):
        return self.frame.view

    @property
    def ended(self):
        return self.app._exit or self.app._exception is not None

    @property
    def busy(self):
        return self.moment.behind or any(each.group != "keys" for each in self.app.workers)

    @property
    def strips(self):
        with self.app._context():
            update = self.app.screen._compositor.render_update(full=True, screen_stack=self.app._background_screens)
            return [list(row) for row in update.strips]

    @property
    def text(self):
        """All that is on the screen, dialogs included."""
        return "\n".join("".join(strip.text for strip in row) for row in self.strips)

    async def press(self, *keys, wait=True):
        """All at once, as a slow link delivers them. `wait` is for the work that each starts."""
        self._waiting = wait
        for key in keys:
            character = {"space": " "}.get(key, key if len(key) == 1 else None)
            self.app.post_message(events.Key(_character_to_key(key) if len(key) == 1 else key, character))
        await drained(self.app)
        await self.settle(wait)
        self._waiting = False

    async def enter(self, words):
        """Replace what the focused line of a dialog holds, and press Enter."""
        self.app.focused.value = words
        await self.settle()
        await self.press("enter")

    async def travel(self, seq):
        self.frame.travel(seq)
        await self.settle()

    async def settle(self, wait=True):
        """Let the app do all that is waiting. The pilot's own pause waits for an idle processor, which is slow."""
        typed = asyncio.ensure_future(self.app.typed.join())
        while not typed.done() and not self.ended:
            await asyncio.wait([typed], timeout=0.05)
        typed.cancel()
        while not self.ended:
            await self.pilot.pause(0)
            if wait and self.busy:
                await asyncio.sleep(0.002)
            elif self._laid_out():
                return

    def _laid_out(self):
        """Paint now, not at the next frame. A pane that finds its height as it is painted asks for another layout."""
        screen = self.app.screen
        with self.app._context():
            screen._on_timer_update()
        widgets = screen.walk_children(with_self=True)
        return not any(each._layout_required or each._repaint_required or each.message_queue_size for each in widgets)

    async def until(self, condition, seconds=120):
        """Wait for some words to be on the screen, or for a function to return something true."""
        give_up = time.monotonic() + seconds
        while not (condition in self.text if isinstance(condition, str) else condition()):
            assert time.monotonic() < give_up and not self.ended, f"{condition} never came true:\n{self.text}"
            await asyncio.sleep(0.03)
        await self.settle()


@asynccontextmanager
async def watching(db, run=None, size=(80, 24), **options):
    """Options are `start`, the first screen's name, and `read_only`."""
    with Log(db) as log:
        app = Evolog(Moment(log, log.find_run(run)), **options)
        async with app.run_test(size=size) as pilot:
            tui = Tui(app, pilot)
            await tui.settle()
            yield tui

"""Running the app on a real terminal, which may be at the far end of a link that drops."""

import gc
import os
import select
import signal
import sys
import threading

from textual.drivers.linux_driver import LinuxDriver

from ..data.moment import Moment
from .app import Evolog

HUNG_UP = 128 + signal.SIGHUP


class MeteredDriver(LinuxDriver):
    sent = 0
    """Bytes so far."""

    def write(self, data: str) -> None:
        self.sent += len(data.encode(errors="replace"))
        super().write(data)


def show(moment: Moment, *, started: bool = False, read_only: bool = False, start: str = "overview") -> Evolog:
    """Until the user quits. `started` says that the run's engine is ours, so that quitting asks what to do with it."""
    gc.freeze()  # Or else the collector would look through the whole run, again and again.
    gc.enable()
    threading.Thread(target=_leave_with_terminal, daemon=True).start()
    app = Evolog(moment, start=start, read_only=read_only, driver=MeteredDriver)
    app.frame.started += [moment.name] * started
    signal.signal(signal.SIGTERM, lambda *_: app.call_later(app.exit))
    app.run()
    if app.damage:
        raise app.damage
    return app


def _leave_with_terminal() -> None:
    """SIGHUP may be ignored, or never sent, and Textual would then read a dead terminal for ever."""
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    if any(happened & select.POLLHUP for _, happened in hang_up.poll()):
        os._exit(HUNG_UP)

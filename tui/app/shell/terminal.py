"""Running the app on a real terminal, which may be at the far end of a link that drops."""

import gc
import logging
import os
import select
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from textual.drivers.linux_driver import LinuxDriver

from ....eventlog.reader import Log
from ...text import literal
from ..data.moment import Moment
from .app import Evolog

HUNG_UP = 128 + signal.SIGHUP


class MeteredDriver(LinuxDriver):
    sent = 0
    """Bytes so far."""

    def write(self, data: str) -> None:
        self.sent += len(data.encode(errors="replace"))
        super().write(data)


def show(log: Log, run: str, notes: list[str] | None, read_only: bool) -> tuple[Evolog, Moment]:
    """Until the user quits. `notes` come with an engine that we started, so quitting then asks what to do with it."""
    gc.disable()  # A long run is many objects and no garbage, so the collector is kept away from it.
    moment = Moment(log, run)
    gc.freeze()
    gc.enable()
    moment.notes = notes or []
    threading.Thread(target=_exit_on_hangup, daemon=True).start()
    app = Evolog(moment, read_only=read_only, driver=MeteredDriver)
    app.frame.started += [] if notes is None else [run]
    signal.signal(signal.SIGTERM, lambda *_: app.call_later(app.exit))
    with _warnings_shown_in(app):
        app.run()
    if app.log_error:
        raise app.log_error
    return app, moment


@contextmanager
def _warnings_shown_in(app: Evolog) -> Iterator[None]:
    """On standard error they would be drawn over."""

    class Notifier(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            app.notify(literal(record.getMessage()), severity="warning", timeout=10, markup=False)

    logger = logging.getLogger("evolog")
    logger.addHandler(handler := Notifier())
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _exit_on_hangup() -> None:
    """SIGHUP may be ignored, or never sent, and Textual would then read a dead terminal for ever."""
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    if any(happened & select.POLLHUP for _, happened in hang_up.poll()):
        os._exit(HUNG_UP)

"""Signals, for a process that runs engines."""

import os
import signal
from collections.abc import Callable

SIGTERM_GRACE = 25.0
"""Seconds. Slurm and Kubernetes kill a process 30 s after SIGTERM."""


def outlive_terminal() -> None:
    """A dropped connection must not end a run. Until there is one, SIGTERM is as Ctrl-C."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def on_interrupt(interrupt: Callable[[str], object], abandon: Callable[[str], object] | None = None) -> None:
    """A signal calls `interrupt`. A second Ctrl-C calls `abandon`, as does the end of the grace after SIGTERM."""
    import asyncio

    loop, abandon, heard = asyncio.get_running_loop(), abandon or interrupt, False

    def handle(number: signal.Signals) -> None:
        nonlocal heard
        # Wrappers and schedulers often deliver one SIGTERM twice, so only the clock ends its wait.
        (abandon if heard and number == signal.SIGINT else interrupt)(f"Got {number.name}.")
        heard = True
        if number == signal.SIGTERM:
            loop.call_later(SIGTERM_GRACE, abandon, "Got SIGTERM.")

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, handle, number)
    # Ctrl-Z takes effect between turns. Within one it would freeze every other writer of the log.
    loop.add_signal_handler(signal.SIGTSTP, os.kill, os.getpid(), signal.SIGSTOP)

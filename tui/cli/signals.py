"""Signals, for a process that runs engines."""

import os
import signal
from collections.abc import Callable


def outlive_terminal() -> None:
    """A dropped connection must not end a run. Until there is one, SIGTERM is as Ctrl-C."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def on_interrupt(leave: Callable[[str], object]) -> None:
    import asyncio

    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, leave, f"Got {number.name}.")
    # Ctrl-Z takes effect between turns. Within one it would freeze every other writer of the log.
    loop.add_signal_handler(signal.SIGTSTP, os.kill, os.getpid(), signal.SIGSTOP)

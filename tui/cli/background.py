"""Work that must outlive its terminal."""

import logging
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import click
import msgspec

from ...engine.errors import SetupError
from .output import say

T = TypeVar("T")
Work = Callable[[Callable[[T], None]], object]
"""It is given a function to call, once, with the news that it has started."""


def say_if_possible(line: str, err: bool = False) -> None:
    try:
        say(line, err=err)
    except OSError:  # The terminal or the pipe is gone, which is no reason to end the work.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def in_background(work: Work[T], kind: type[T]) -> T:
    """Do the work in a process of its own, and return its news. No log may be open: a connection must not cross a fork.

    If the work ends before it has started, this exits as it did, with what it said.
    """
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as stderr:
        sys.stdout.flush()
        if (child := os.fork()) == 0:
            os.close(reading)
            _be_child(work, writing, stderr.fileno())
        os.close(writing)
        try:
            with os.fdopen(reading, "rb") as pipe:
                if news := pipe.readline():
                    return msgspec.json.decode(news, type=kind)
        except KeyboardInterrupt:
            os.kill(child, signal.SIGTERM)
            os.waitpid(child, 0)
            raise
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            raise SetupError(f"The engine was ended by {signal.Signals(-status).name} before it had started.")
        stderr.seek(0)
        say(stderr.read().decode(errors="replace").rstrip(), err=True)
        raise click.exceptions.Exit(status)


def _be_child(work: Work[T], pipe: int, stderr: int) -> NoReturn:
    """An error goes up through the command as any other does, and its message ends up in `stderr`."""
    os.setsid()
    terminal = logging.StreamHandler(os.fdopen(os.dup(2), "w"))  # Until the start, as for a wait on the log's lock.
    logging.getLogger("evolog").addHandler(terminal)
    nothing = os.open(os.devnull, os.O_RDWR)
    for source, stream in ((nothing, 0), (nothing, 1), (stderr, 2)):
        os.dup2(source, stream)

    def tell(news: T) -> None:
        logging.getLogger("evolog").removeHandler(terminal)
        terminal.stream.close()
        with suppress(BrokenPipeError), os.fdopen(pipe, "wb") as parent:
            parent.write(msgspec.json.encode(news) + b"\n")

    work(tell)
    raise click.exceptions.Exit

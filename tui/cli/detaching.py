"""Running an engine in a process of its own, which has no terminal to lose."""

import os
import signal
import sys
import tempfile
from contextlib import AbstractAsyncContextManager, suppress
from typing import NoReturn

import click
import msgspec

from ...engine.errors import SetupError
from ...engine.loop import Engine
from .foreground import run_engine
from .output import say


class Started(msgspec.Struct, frozen=True):
    run: str
    notes: list[str]


def detach(launching: AbstractAsyncContextManager[Engine]) -> Started:
    """Returns once the run has started. If it cannot, this exits as the engine did, with what the engine said."""
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as complaints:
        sys.stdout.flush()
        if (engine := os.fork()) == 0:
            os.close(reading)
            _be_engine(launching, writing, complaints.fileno())
        os.close(writing)
        try:
            with os.fdopen(reading, "rb") as pipe:
                if news := pipe.readline():
                    return msgspec.json.decode(news, type=Started)
        except KeyboardInterrupt:
            os.kill(engine, signal.SIGTERM)
            os.waitpid(engine, 0)
            raise
        status = os.waitstatus_to_exitcode(os.waitpid(engine, 0)[1])
        if status < 0:
            raise SetupError(f"The engine was ended by {signal.Signals(-status).name} before the run had started.")
        complaints.seek(0)
        say(complaints.read().decode(errors="replace").rstrip(), err=True)
        raise click.exceptions.Exit(status)


def _be_engine(launching: AbstractAsyncContextManager[Engine], pipe: int, complaints: int) -> NoReturn:
    """An error goes up through the command as any other does, and its message ends up in `complaints`."""
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for source, stream in ((nothing, 0), (nothing, 1), (complaints, 2)):
        os.dup2(source, stream)

    def report(engine: Engine) -> None:
        started = Started(engine.fold.run.name, engine.notes)
        with suppress(BrokenPipeError), os.fdopen(pipe, "wb") as parent:
            parent.write(msgspec.json.encode(started) + b"\n")

    run_engine(launching, report)
    raise click.exceptions.Exit

"""Reading the log off the event loop, for whatever takes longer as the log grows.

Each read has a connection of its own, so a slow one holds up no other. Cancelling its task interrupts SQLite.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from threading import Event
from typing import Any, TypeVar

import aiosqlite
from msgspec.structs import replace

from ....engine.state.state import State
from ....eventlog import query
from ....eventlog.reader import Log, sqlite_errors

T = TypeVar("T")
_STEPS = 10_000
"""SQLite instructions between two checks for cancellation."""


async def fetch(log: Log, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
    with sqlite_errors(log.path):
        async with _connected(lambda: Log(log.path).connection) as connection:
            return list(await connection.execute_fetchall(sql, parameters))


async def user_query(log: Log, sql: str, run: str, until: int | None, limit: int) -> query.Table:
    """SQL that the user typed. It can only read, and sees the log as it was at event `until`."""
    with query.query_errors(log):
        async with _connected(lambda: query.connect(log.path, until)) as connection:
            cursor = await connection.execute(sql, {"run": run})
            rows = await cursor.fetchmany(limit)
            return query.Table([column[0] for column in cursor.description or ()], list(map(tuple, rows)))


async def in_thread(log: Log, report: Callable[[Log], T], until: int | None = None) -> T:
    """For the reports that the command line shares, which take a `Log`. It ends at event `until`."""
    cancelled = Event()

    def read() -> T:
        with Log(log.path, until) as own:
            own.connection.set_progress_handler(cancelled.is_set, _STEPS)
            return report(own)

    try:
        return await asyncio.to_thread(read)
    finally:
        cancelled.set()


async def on_copy(run: State, compute: Callable[[State], T]) -> T:
    """In a thread, for what looks at every candidate. The fold itself moves on meanwhile."""
    lists = {name: getattr(run, name)[:] for name in ("candidates", "ranking", "improvements")}
    return await asyncio.to_thread(compute, replace(run, **lists))


@asynccontextmanager
async def _connected(connect: Callable[[], sqlite3.Connection]) -> AsyncIterator[aiosqlite.Connection]:
    cancelled = Event()  # `interrupt` would miss a statement that is queued and has not begun.
    async with aiosqlite.Connection(connect, iter_chunk_size=64) as connection:
        await connection.set_progress_handler(cancelled.is_set, _STEPS)
        try:
            yield connection
        finally:
            cancelled.set()

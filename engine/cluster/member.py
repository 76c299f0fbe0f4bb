"""The engine's handle on one worker."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import metadata
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError
from msgspec.structs import replace

from ...eventlog import events as ev
from ..tasks.contract import Outcome, Trial
from . import wire, worker
from .parcel import Parcel


class Lost(Exception):
    """The worker did not finish a piece of work, through no fault of a candidate's."""


class Member:
    def __init__(
        self, client: Client, address: str, facts: dict[str, Any], needs_gpu: bool, changed: Callable[["Member"], None]
    ) -> None:
        self.address = address
        gpus = int(facts["resources"].get(wire.GPU, 0))
        slots = min(facts["nthreads"], gpus) if needs_gpu else facts["nthreads"]
        name = str(facts["name"])
        name = name if address.endswith(name) or not name.isdigit() else f"{facts['host']}/{name}"
        self.state = ev.WorkerChanged(address, name, "preparing", slots=slots, gpus=gpus)
        self.busy = 0
        self.modules: set[str] = set()
        self._client, self._changed = client, changed
        self._resources = {wire.GPU: 1} if needs_gpu else None
        self._name = f"evolog-session-{uuid4().hex}"
        self._session: Future[None] | None = None
        self._out = asyncio.get_running_loop().create_future()

    @property
    def ready(self) -> bool:
        return self.state.status == "ready"

    async def prepare(self, order: wire.Order, parcel: Parcel, sending: asyncio.Semaphore) -> None:
        """Bring it the task and have it start its sandbox. It ends up ready, refused or left."""
        try:
            await self._check()
            self._session = self._submit(worker.keep_session, self._name)
            lacking, sent = await self._await_session(parcel), 0
            async with sending:
                for batch in parcel.batches(lacking):
                    await self._ask("receive", None, batch)
                    sent += sum(len(part) for _, part, _ in batch)
            opened: wire.Opened = await self._ask("open", wire.Opened, order)
        except Lost:
            return
        except Exception as error:
            self.dismiss("refused", f"The task could not be sent to it: {error}")
            return
        self.modules = set(opened.modules)
        if not self._out.done():
            self._become(status="ready", sent=sent, sandbox=opened.sandbox)

    async def evaluate(self, trial: Trial) -> Outcome:
        future = self._submit(worker.evaluate, f"evolog-evaluation-{uuid4().hex}", trial, resources=self._resources)
        try:
            outcome: Outcome = self._value(wire.decode(await self._await_reply(future), Outcome))
        finally:
            future.release()  # If it is still running, the worker sees this and ends it.
        return outcome

    async def call(self, *arguments: Any) -> tuple[Any, str]:
        result: tuple[Any, str] = await self._ask("call", tuple[Any, str], *arguments)
        return result

    def dismiss(self, status: ev.WorkerStatus, reason: str) -> Lost:
        """Give it no more work, and stop waiting for what it has. Returns the error for that work."""
        if self.state.status != "left" and (status == "left" or not self._out.done()):
            self._become(status=status, reason=reason.encode(errors="replace").decode())
        if not self._out.done():
            self._out.set_result(None)
            if self._session:
                self._session.release()
        return self._loss()

    def _become(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)
        self._changed(self)

    def _loss(self) -> Lost:
        return Lost(f"Worker {self.state.name} {self.state.status}. {self.state.reason}")

    async def _check(self) -> None:
        if not self.state.slots:
            raise self.dismiss("refused", f'The task needs a GPU. Start the worker with --resources "{wire.GPU}=N".')
        # The first question needs no evolog to be understood, and the second needs this version.
        for question in (partial(metadata.version, "evolog"), wire.build):
            if (theirs := await self._run(question)) != (ours := question()):
                raise self.dismiss("refused", f"It runs evolog {theirs}, and the engine {ours}. Install the same.")

    async def _await_session(self, parcel: Parcel) -> list[str]:
        """It starts once a slot is free. Returns the files that the worker lacks."""
        assert self._session
        while True:
            answer = wire.decode(await self._run(worker.ask, self._name, "lacking", parcel.hashes), list[str])
            if not answer.gone:
                return list(self._value(answer))
            if self._session.done():
                await self._await_reply(self._session)
                raise self.dismiss("left", "It closed the task.")
            await asyncio.sleep(worker.POLL)

    def _submit(self, function: Callable[..., Any], key: str, *args: Any, **options: Any) -> "Future[Any]":
        try:
            future: Future[Any] = self._client.submit(
                function, self._name, *args, key=key, workers=[self.address], **options
            )
        except Exception as error:
            if self._client.status == "running":
                raise
            raise self.dismiss("left", "The scheduler was lost.") from error
        return future

    async def _ask(self, step: str, kind: Any, *args: Any) -> Any:
        return self._value(wire.decode(await self._run(worker.ask, self._name, step, *args), kind))

    async def _run(self, function: Callable[..., Any], *args: Any) -> Any:
        async def run() -> Any:
            return (await self._client.run(function, *args, workers=[self.address]))[self.address]

        return await self._await_reply(run())

    def _value(self, answer: wire.Answer[Any]) -> Any:
        if answer.gone:
            raise self.dismiss("left", "It is closing, or was restarted.")
        if answer.refusal:
            raise self.dismiss("refused", answer.refusal)
        return answer.value

    async def _await_reply(self, reply: Awaitable[Any]) -> Any:
        """Dask waits for ever for a task whose worker has gone, so this also ends when the worker is dismissed."""
        waiting = asyncio.ensure_future(reply)
        try:
            await asyncio.wait([waiting, self._out], return_when=asyncio.FIRST_COMPLETED)
        finally:
            unheard = waiting.cancel()
        if unheard:
            raise self._loss()
        try:
            return waiting.result()
        except metadata.PackageNotFoundError:
            raise self.dismiss("refused", "evolog is not installed in its Python.") from None
        except (OSError, KilledWorker, FutureCancelledError, asyncio.CancelledError) as error:
            raise self.dismiss("left", "The connection to it was lost.") from error
        except Exception as error:
            if self._client.status != "running":
                raise self.dismiss("left", "The scheduler was lost.") from error
            raise self.dismiss("refused", f"It failed with {error!r}.") from error

"""An evaluator that hands its work to Dask workers, each of which opens the ordinary one."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from distributed import Client

from ...eventlog import events as ev
from ..errors import SetupError
from ..tasks.contract import Cluster, Evaluator, Host, Outcome, Tracker, Trial
from ..tasks.evaluators import spec_of
from . import modules, scheduler
from .member import Lost, Member
from .parcel import Parcel
from .wire import Order

POLL = 0.5
"""Seconds between looks at the scheduler's workers."""
MAX_LOSSES = 5
"""Of one evaluation. A program that takes its machine down must not go through the whole cluster."""
SILENT_SECONDS = 30.0
"""If no worker has answered by then, as while large data travels, the run starts, and can say what it waits for."""
SENDS_AT_ONCE = 4
_REASONS_SHOWN = 3
_CLOSING_SECONDS = 2.0

T = TypeVar("T")


@asynccontextmanager
async def open_cluster(
    task: ev.Task, read: Callable[[ev.TextId], bytes], host: Host, cluster: Cluster
) -> AsyncIterator[Evaluator]:
    """Fails if there is no scheduler, or if it has workers and all of them refuse. With none yet, work waits."""
    evaluator = ClusterEvaluator(task, read, host, cluster)
    keeping = asyncio.create_task(evaluator.stay_connected())
    try:
        await evaluator.opened()
        yield evaluator
    finally:
        while keeping.cancel():  # Dask's client swallows a cancellation that comes while it closes.
            await asyncio.wait([keeping], timeout=_CLOSING_SECONDS)


class ClusterEvaluator:
    def __init__(self, task: ev.Task, read: Callable[[ev.TextId], bytes], host: Host, cluster: Cluster) -> None:
        self._cluster = cluster
        self._needs_gpu = spec_of(task).needs.gpu
        self._parcel = Parcel(task, read)
        task = msgspec.structs.replace(task, templates={})
        self._order = Order(task, replace(host, cluster=None), self._parcel.texts, modules.needed(task, read))
        self._members: dict[str, Member] = {}
        self._sending = asyncio.Semaphore(SENDS_AT_ONCE)
        self._listeners: list[Callable[[ev.Event], None]] = []
        self._standing: ev.ClusterChanged | None = None
        self._outage = ""
        self._idle_since: float | None = None
        """Since when the scheduler has been lost, or every worker has refused."""
        self._failure: Exception | None = None
        self._change = asyncio.Event()

    @property
    def sandbox(self) -> dict[str, Any]:
        ready = (member.state.sandbox for member in self._members.values() if member.ready)
        return {**next(ready, {"backend": self._order.host.sandbox}), "cluster": self._cluster.address}

    @contextmanager
    def reporting(self, post: Callable[[ev.Event], None]) -> Iterator[None]:
        for event in filter(None, (*(member.state for member in self._members.values()), self._standing)):
            post(event)
        self._listeners.append(post)
        try:
            yield
        finally:
            self._listeners.remove(post)

    async def opened(self) -> None:
        await self._until(lambda: self._standing)
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENT_SECONDS):
                await self._until(lambda: self._with_status("ready") or not self._with_status("preparing"))
        if refusals := self._refusals():
            raise SetupError(refusals)

    async def evaluate(self, trial: Trial) -> Outcome:
        sent = replace(trial, tracker=None)
        wanted: set[str] = set()

        def suited() -> list[Member]:
            ready = self._with_status("ready")
            return [member for member in ready if wanted <= member.modules] or ready

        async def attempt() -> Outcome:
            member = await self._until(lambda: _freest(suited()))
            if trial.tracker:
                trial.tracker.placed(member.address)
            with self._slot(member, trial.tracker):
                outcome = await member.evaluate(sent)
                module = modules.missed(outcome)
                if module and module not in member.modules | wanted:
                    wanted.add(module)
                    if member not in suited():
                        raise Lost(f"Worker {member.state.name} lacks the module {module}, which another has.")
            return outcome

        return await self._retry(attempt)

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        async def attempt() -> tuple[Any, str]:
            ready = await self._until(lambda: self._with_status("ready"))
            return await min(ready, key=_load).call(code, function, args, seed)

        return await self._retry(attempt)

    async def stay_connected(self) -> None:
        """Runs beside the engine. Whatever ends it is raised in the work that waits."""
        try:
            while True:
                try:
                    async with scheduler.connected(self._cluster, self._order.host.allow_network) as client:
                        await self._follow(client)
                except SetupError as error:
                    if self._standing is None or not self._outage:
                        raise
                    self._raise_if_timed_out(f"Lost the scheduler at {self._cluster.address}. {error}")
                await asyncio.sleep(POLL)
        except Exception as error:
            self._failure = error
            self._change.set()

    async def _follow(self, client: Client) -> None:
        """Take on the workers that join and let go of those that leave, for as long as the scheduler answers."""
        preparing: set[asyncio.Task[None]] = set()
        try:
            while True:
                present = await self._present(client)
                for address in sorted(present.keys() - self._members.keys()):
                    member = Member(client, address, present[address], self._needs_gpu, self._changed)
                    self._members[address] = member
                    self._post(member.state)
                    task = asyncio.create_task(member.prepare(self._order, self._parcel, self._sending))
                    task.add_done_callback(preparing.discard)
                    preparing.add(task)
                self._update_status()
                if refusals := self._refusals():
                    self._raise_if_timed_out(refusals)
                elif self._with_status("ready") or not self._members:
                    self._idle_since = None
                await asyncio.sleep(POLL)
        finally:
            for task in preparing:
                task.cancel()
            for member in list(self._members.values()):
                member.dismiss("left", "The scheduler was lost." if self._outage else "The run let go of it.")

    async def _present(self, client: Client) -> dict[str, dict[str, Any]]:
        try:
            present = await scheduler.list_workers(client)
        except SetupError:
            self._idle_since = None
            self._outage = f"Lost the scheduler. Waiting up to {self._cluster.patience:g} s for it to come back."
            self._update_status()
            raise
        self._outage = ""
        for address in self._members.keys() - present.keys():
            self._members[address].dismiss("left", "The scheduler no longer lists it.")
        return present

    def _raise_if_timed_out(self, problem: str) -> None:
        self._idle_since = self._idle_since or time.monotonic()
        if time.monotonic() - self._idle_since >= self._cluster.patience:
            raise SetupError(f"{problem} `evolog resume` goes on once that is mended, with --cluster if it has moved.")

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for _ in range(MAX_LOSSES):
            try:
                return await attempt()
            except Lost as error:
                last = error
        raise SetupError(f"One piece of work was lost {MAX_LOSSES} times, so it may be what ends the workers. {last}")

    @contextmanager
    def _slot(self, member: Member, tracker: Tracker | None) -> Iterator[None]:
        member.busy += 1
        try:
            yield
        except Lost as error:
            if tracker:
                tracker.lost(member.address, str(error))
            raise
        finally:
            member.busy -= 1
            self._change.set()

    async def _until(self, find: Callable[[], T | None]) -> T:
        while not self._failure:
            if found := find():
                return found
            self._change.clear()
            await self._change.wait()
        raise self._failure

    def _changed(self, member: Member) -> None:
        if member.state.status == "left":
            del self._members[member.address]  # If the scheduler still lists it, it is taken on anew.
        self._post(member.state)
        self._update_status()

    def _update_status(self) -> None:
        slots = 0 if self._outage else sum(member.state.slots for member in self._with_status("ready"))
        standing = ev.ClusterChanged(slots, "" if slots else self._awaited())
        if standing != self._standing:
            self._standing = standing
            self._post(standing)
        self._change.set()

    def _awaited(self) -> str:
        if self._outage:
            return self._outage
        if self._with_status("preparing"):
            return "Sending the task to the workers."
        if self._members:
            return f"Every worker refuses the task. Waiting up to {self._cluster.patience:g} s for another."
        return "Waiting for a worker to join the cluster."

    def _refusals(self) -> str:
        """Why no worker takes the task, if there are workers and all have refused."""
        refused = self._with_status("refused")
        if not refused or len(refused) < len(self._members):
            return ""
        examples = {member.state.reason: member.state.name for member in refused}
        lines = [f"\n  {name}: {reason}" for reason, name in examples.items()]
        return f"No worker of the cluster takes the task.{''.join(lines[:_REASONS_SHOWN])}"

    def _with_status(self, status: ev.WorkerStatus) -> list[Member]:
        return [member for member in self._members.values() if member.state.status == status]

    def _post(self, event: ev.Event) -> None:
        for post in self._listeners:
            post(event)


def _load(member: Member) -> float:
    return member.busy / member.state.slots


def _freest(members: list[Member]) -> Member | None:
    return min((member for member in members if _load(member) < 1), key=_load, default=None)

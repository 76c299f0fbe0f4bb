"""The one loop: record results, decide, commit, and only then do what was decided."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

from ...eventlog import events as ev
from ...eventlog.errors import LogError
from ...eventlog.records import Record
from ...eventlog.writer import Writer
from ..generators.generator import Sessions
from ..models.retry import RetryingModel
from ..state.limits import next_deadline
from ..state.state import State
from ..tasks.contract import Evaluator
from .decide import decide
from .effects import Effects
from .fold import Fold
from .snapshots import Snapshots

POLL = 0.1
"""Seconds between looks for events from other processes."""
TURN = 0.25
"""Seconds of deciding after which a turn commits, and lets other writers in."""

Observer = Callable[[State, list[Record]], None]


class Engine:
    def __init__(
        self,
        log: Writer,
        fold: Fold,
        snapshots: Snapshots,
        models: Mapping[str, RetryingModel],
        evaluator: Evaluator,
        sessions: Sessions | None = None,
    ) -> None:
        self.log, self.fold, self._snapshots = log, fold, snapshots
        self.notes: list[str] = []
        """What to tell the user at the start."""
        self._wake = asyncio.Event()
        self._effects = Effects(models, evaluator, self._wake.set, sessions)
        self._interruption: ev.RunInterrupted | None = None
        self._abandoning = False

    def interrupt(self, reason: str, status: Literal["interrupted", "waiting"] = "interrupted") -> None:
        """Leave once the calls in flight, which are paid for, have ended. The run can be resumed."""
        self._interruption = self._interruption or ev.RunInterrupted(status, reason)
        self._wake.set()

    def abandon(self, reason: str) -> None:
        """Leave at once."""
        self._abandoning = True
        self.interrupt(reason)

    async def run(self, observe: Observer = lambda run, records: None) -> State:
        run = self.fold.run
        try:
            while True:
                self._wake.clear()
                records = self._turn()
                self._effects.follow(run)
                observe(run, records)
                self._snapshots.save(self.log, self.fold)
                if not run.going:
                    return run
                await self._news()
        except BaseException as error:
            self._depart(error)
            raise
        finally:
            await self._effects.close()

    def _turn(self) -> list[Record]:
        """One transaction. Other processes' events are read under its lock, so the fold follows the log's order."""
        log, fold, run = self.log, self.fold, self.fold.run
        fault = None
        with log.transaction():
            records = [*log.records(run.name, run.seq), *self._record_inputs()]
            try:
                for record in records:
                    fold.apply(record)
                until = time.monotonic() + TURN
                while decision := decide(fold):
                    records.append(log.append(run.name, decision))
                    fold.apply(records[-1])
                    if time.monotonic() > until:
                        self._wake.set()
                        break
            except Exception as error:
                if not log.connection.in_transaction:
                    raise
                fault = error  # Paid results are committed even if a policy fails on them.
        if fault:
            raise fault
        return records

    def _record_inputs(self) -> list[Record]:
        """What has come from outside the fold: results, a deadline, a signal, news of other runs."""
        run, calls = self.fold.run, self._effects.calls
        if self._abandoning:
            calls.abandon()
        inputs = self._effects.take_results(self.log.texts)
        if self._interruption and not calls.pending:
            inputs.append(self._interruption)
        elif self._interruption and not run.interrupted:
            inputs.append(ev.InterruptRequested(self._interruption.reason))
        elif self._deadline_passed():
            inputs.append(ev.ClockTicked())
        inputs += filter(None, (policy.sense(self.log, self.fold.view) for policy in self.fold.policies.values()))
        return [self.log.append(run.name, event) for event in inputs]

    def _deadline_passed(self) -> bool:
        run, deadline = self.fold.run, next_deadline(self.fold.run)
        return deadline is not None and run.elapsed + time.time() - run.time >= deadline

    async def _news(self) -> None:
        run = self.fold.run
        await asyncio.sleep(0)
        while not self._wake.is_set() and not self._deadline_passed():
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL):
                    await self._wake.wait()
                break
            self.log.checkpoint()
            if self.log.span(run.name)[1] > run.seq:
                break
        if self._effects.error:
            raise self._effects.error

    def _depart(self, error: BaseException) -> None:
        """Save the results in hand and say why the engine left, if the log can still be written."""
        if isinstance(error, Exception):
            self._interruption = ev.RunInterrupted("failed", str(error) or repr(error))
        else:
            self._interruption = ev.RunInterrupted("interrupted", "Cancelled.")
        self._abandoning = True
        if self.fold.run.going:
            with suppress(LogError), self.log.transaction():
                self._record_inputs()

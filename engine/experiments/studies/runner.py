"""Carrying out a study. What is left to do follows from the log, so starting and resuming are the same."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from random import Random
from typing import Literal

from msgspec.structs import replace

from ....analysis.basins import basin_gap, find_basins, in_words
from ....analysis.studies import Study, find_study, read_studies
from ....analysis.traces import Trace
from ....eventlog import events as ev
from ....eventlog.locks import RunBusy, hold_run
from ....eventlog.records import Record
from ....eventlog.writer import Writer
from ...cluster.opening import on_waiting, reporting
from ...config import configure, trust
from ...errors import InputError
from ...runs import launch
from ...state.state import State
from ..traces import read_trace
from .planning import Plan
from .pool import Pool

_Status = Literal["finished", "stopped", "failed", "interrupted"]
Observer = Callable[[Study, State | ev.StudyExtended], None]
"""It is told of each run that ends, and of each cell that gets more."""


class StudyRunner:
    def __init__(self, log: Writer, plan: Plan, pool: Pool) -> None:
        self.study = plan.study
        self._log, self._recipes, self._pool = log, plan.recipes, pool
        self._done: dict[str, Trace] = {}
        self._end: tuple[_Status, str] | None = None
        for name in set(log.run_names()).intersection(self.study.all_runs()):
            self._load_result(name)

    def interrupt(self, reason: str, status: _Status = "interrupted") -> None:
        self._end = self._end or (status, reason)
        self._pool.interrupt(reason)

    def abandon(self, reason: str) -> None:
        self.interrupt(reason)
        self._pool.abandon()

    async def run(self, observe: Observer = lambda study, news: None) -> Study:
        try:
            while not self._end:
                await self._wave(observe)
                if not self._end and not self._extend(observe):
                    self._end = "finished", self._conclusion()
        except Exception as error:
            self._end = "failed", str(error) or repr(error)
            raise
        finally:
            self._record(ev.StudyEnded(self.study.name, *(self._end or ("interrupted", "Cancelled."))))
        return find_study(self._log, self.study.name)

    async def _wave(self, observe: Observer) -> None:
        """Every cell's first repeat comes before any cell's second, so that a study cut short is still balanced."""
        due = sorted(
            (repeat, cell, name)
            for cell in range(len(self._recipes))
            for repeat, name in enumerate(self.study.runs(cell))
            if name not in self._done
        )
        begun = set(self._log.run_names())
        runs = (self._repeat(cell, repeat, name, name in begun, observe) for repeat, cell, name in due)
        for result in await asyncio.gather(*runs, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def _repeat(self, cell: int, repeat: int, name: str, begun: bool, observe: Observer) -> None:
        recipe, db, outside = self._recipes[cell], self._log.path, self._pool.outside
        if begun:
            launching = launch.resume(name, recipe.confirmed, db=db, changed_task="keep", outside=outside)
        else:
            settings = replace(recipe.settings, seed=Random(f"{recipe.settings.seed} {cell} {repeat}").getrandbits(62))
            launching = launch.begin(recipe.loaded, settings, recipe.plugins, db=db, name=name, outside=outside)
        try:
            run = await self._pool.run(launching, self._watch)
        except Exception as error:
            self.interrupt(f"Run '{name}' failed: {error}", "failed")
            raise
        if run is not None:
            if not self._load_result(name) and not self._end:
                self._end = "failed" if run.status == "failed" else "stopped", f"Run '{name}': {run.reason}"
            observe(self.study, run)

    def _watch(self, run: State, records: list[Record]) -> None:
        """A run that fails or is told to stop ends the study, before the next one takes its place."""
        if run.status == "failed":
            self.interrupt(f"Run '{run.name}': {run.reason}", "failed")
        elif run.stops and run.status in ("stopped", "finished"):
            self.interrupt(f"Run '{run.name}': Stopped on request.", "stopped")

    def _load_result(self, name: str) -> bool:
        """Whether the run is done."""
        trace = read_trace(self._log, name)
        if trace.has_ended:
            self._done[name] = trace
        return name in self._done

    def _extend(self, observe: Observer) -> bool:
        """Add the fewest runs that could give every basin three."""
        study, extended, money = self.study, False, max(0.0, self.money_left())
        for cell, (missing, reason) in self._shortfalls().items():
            runs = len(study.runs(cell))
            more = min(missing, study.terms.max_repeats - runs)
            if share := self._recipes[cell].settings.max_cost:
                more = int(min(more, money / share))
                money -= max(0, more) * share
            if more > 0:
                study.extensions[cell], extended = ev.StudyExtended(study.name, cell, runs + more, reason), True
                self._record(study.extensions[cell])
                observe(study, study.extensions[cell])
        return extended

    def _shortfalls(self) -> dict[int, tuple[int, str]]:
        study, found = self.study, {}
        for task in range(len(study.plan.tasks)):
            cells = [number for number, cell in enumerate(study.plan.cells) if cell.task == task]
            traces = {cell: [self._done[name] for name in study.runs(cell)] for cell in cells}
            gap = basin_gap([trace for each in traces.values() for trace in each])
            for cell in cells:
                basins = find_basins((best for each in traces[cell] if (best := each.best()) is not None), gap)
                if len(basins) > 1 and (missing := sum(basin.needs for basin in basins)):
                    found[cell] = missing, f"Its runs fall into basins ({in_words(basins)}), and each needs 3."
        return found

    def _conclusion(self) -> str:
        if thin := len(self._shortfalls()):
            cells = "1 configuration has" if thin == 1 else f"{thin} configurations have"
            limit = "--max-repeats" if self.study.terms.max_cost is None else "--max-repeats or --max-cost"
            return f"{cells} a basin of fewer than 3 runs, and {limit} allows no more."
        return "Every configuration has its repeats."

    def money_left(self) -> float:
        """Each run that is not done is held to cost all that it may."""
        if (total := self.study.terms.max_cost) is None:
            return float("inf")
        caps = [(name, each.settings.max_cost) for n, each in enumerate(self._recipes) for name in self.study.runs(n)]
        held = sum(self._done[name].cost if name in self._done else cap or 0.0 for name, cap in caps)
        return total * (1 + 1e-12) - held

    def _record(self, event: ev.Event) -> None:
        with self._log.transaction():
            self._log.append(ev.NO_RUN, event)


@asynccontextmanager
async def open_study(
    plan: Plan, db: Path | None, outside: launch.Outside = launch.REAL, tell: Callable[[str], None] = lambda line: None
) -> AsyncIterator[StudyRunner]:
    """`tell` hears what a cluster keeps the study waiting for."""
    study, terms = plan.study, plan.study.terms
    async with AsyncExitStack() as stack:
        pool = await stack.enter_async_context(Pool(*plan.capacity(), outside))

        def follow(event: ev.Event) -> None:
            if isinstance(event, ev.ClusterChanged):
                pool.widen(*plan.capacity(event.slots))

        evaluators = set()
        for recipe in plan.recipes:  # A task that cannot be set up must say so before any other spends money.
            opening = pool.outside.open_evaluator(
                recipe.loaded.task, recipe.loaded.contents.__getitem__, configure.host_of(recipe.settings)
            )
            evaluators.add(await stack.enter_async_context(opening))
        for evaluator in evaluators:
            stack.enter_context(reporting(evaluator, follow))
            stack.enter_context(on_waiting(evaluator, tell))
        log = stack.enter_context(Writer(db))
        try:
            stack.enter_context(hold_run(log.path, study.lock))
        except RunBusy:
            raise InputError(f"Study '{study.name}' is being run by another process. Watch it, or stop it.") from None
        runner = StudyRunner(log, plan, pool)
        if (left := runner.money_left()) < 0:
            needed = (terms.max_cost or 0) - left
            raise InputError(
                f"These runs may cost ${needed:.2f} in all. Raise --max-cost to that, or give fewer repeats."
            )
        with log.transaction():
            if plan.is_new:
                if study.name in read_studies(log):
                    raise InputError(f"Another process has just taken the name '{study.name}'. Try again.")
                for content in (each for recipe in plan.recipes for each in recipe.loaded.contents.values()):
                    log.texts.put(content)
                log.append(ev.NO_RUN, study.plan)
            log.append(ev.NO_RUN, terms)
            for recipe in plan.recipes:
                trust.remember(log, ev.NO_RUN, recipe.settings)
        yield runner

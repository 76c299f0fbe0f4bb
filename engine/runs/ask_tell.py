"""`ask` and `tell`. Each adds an event, which the run's engine answers. If the run has none, this process is it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ...eventlog import events as ev
from ...eventlog.listing import status_of
from ...eventlog.locks import RunBusy
from ...eventlog.reader import Log
from ...eventlog.records import Record
from ...eventlog.writer import Writer
from ..errors import InputError, SetupError
from ..loop.inbox import WAITING
from ..loop.replay import advance, replay
from ..models.texts import storable
from ..registry import ON_DEMAND
from ..reports.shell_commands import command
from ..state.limits import evaluations_left
from ..state.state import TOLD, State
from ..state.steps.outside import is_open
from ..tasks.function import FORMAT
from ..tasks.sources import files_of
from . import launch
from .submissions import read_submission

POLL = 0.05
_T = TypeVar("_T")


class Offer(msgspec.Struct, frozen=True):
    run: str
    candidate: int
    parent: int | None
    prompt: str
    files: dict[str, str]
    """Those of the program to start from."""


class Verdict(msgspec.Struct, frozen=True):
    run: str
    candidate: int
    status: str
    score: float | None
    margin: float | None
    metrics: dict[str, float]
    feedback: str
    new_best: bool
    best_candidate: int | None
    best_score: float | None
    run_status: str


async def ask(run: str | None, db: Path | None, outside: launch.Outside = launch.REAL) -> Offer:
    with Log(db) as log:
        client = _Client(log, log.find_run(run), outside)
        state = client.state
        if not state.settings.on_demand:
            switch = command(db, "resume", state.name, flags=("--model", ON_DEMAND))
            raise InputError(f"Run '{state.name}' has models of its own. `evolog tell` adds a program. Or: {switch}")
        _require_open(state, db)
        place, after = client.send(lambda log: ev.PromptWanted()), state.seq

        def offer() -> ev.PromptOffered | None:
            for record in log.records(state.name, after, types=[ev.PromptOffered.type]):
                if isinstance(record.event, ev.PromptOffered) and record.event.wanted == place:
                    return record.event
            if place not in state.inbox.asks:
                _require_open(state, db)
            return None

        offered = await client.until(offer, lambda: False)
        parent = state.candidates[offered.candidate].parent
        files = files_of(state.task, log.texts.raw, _code(state, parent))
        return Offer(state.name, offered.candidate, parent, log.texts[offered.prompt], files)


async def tell(
    source: Path | str,
    run: str | None,
    db: Path | None,
    candidate: int | None = None,
    note: str = "",
    parent: int | None = None,
    outside: launch.Outside = launch.REAL,
) -> Verdict:
    """`source` is a path, or else the text itself."""
    with Log(db) as log:
        client = _Client(log, log.find_run(run), outside)
        state = client.state
        _require_room(state)
        parent = _parent(state, candidate, parent)
        edit = read_submission(state, _code(state, parent), source)
        plan = storable(f"{note.strip()} {edit.plan}".strip())

        def told(writer: Writer) -> ev.Event:
            nonlocal candidate
            if candidate is not None and not is_open(state, candidate):
                candidate = None  # Another has answered it since, and no work is thrown away.
            return ev.ProgramTold(writer.texts.put(storable(edit.code)), writer.texts.put_any(plan), candidate, parent)

        place, first_new = client.send(told), len(state.candidates)

        def settled() -> list[int]:
            own = [each.id for each in state.candidates[first_new:] if each.tags.get(TOLD) == place]
            return [each for each in (own if candidate is None else [candidate]) if each not in state.work]

        (number,) = await client.until(settled, lambda: not state.settings.on_demand or state.ending is not None)
        result, notice = state.candidates[number], edit.plan if edit.plan.startswith("(") else ""
        return Verdict(
            run=state.name,
            candidate=number,
            status=result.status,
            score=result.score,
            margin=result.margin,
            metrics=result.metrics,
            feedback=f"{log.texts[result.feedback]}\n{notice}".strip(),
            new_best=result.was_best or number == state.best_id,
            best_candidate=state.best_id,
            best_score=state.best_score,
            run_status=status_of(log, state.name),
        )


class _Client:
    """It follows the run in the log, whoever its engine is."""

    def __init__(self, log: Log, run: str, outside: launch.Outside) -> None:
        self._log, self._outside, self._fold = log, outside, replay(log, run)
        self.state = self._fold.run

    def send(self, event: Callable[[Writer], ev.Event]) -> int:
        """The event is made under the log's lock, when the state is up to date. Returns its place in the run."""
        with Writer(self._log.path) as writer, writer.transaction():
            self._catch_up()
            writer.append(self.state.name, event(writer))
            return self.state.events + 1

    async def until(self, answer: Callable[[], _T | None], told_only: Callable[[], bool]) -> _T:
        served = False
        while True:
            self._catch_up()
            if found := answer():
                return found
            if served and self.state.status == "failed":
                raise SetupError(self.state.reason)
            if served and self.state.inbox.interlude is None and self.state.ending and self.state.ending.rule == TOLD:
                raise InputError(
                    f"Run '{self.state.name}' was stopped, or has no evaluation left. The program is kept."
                )
            if self._log.is_live(self.state.name):
                await asyncio.sleep(POLL)
                continue
            with suppress(RunBusy):
                await self._serve(answer, told_only())
                served = True

    async def _serve(self, answer: Callable[[], object], told_only: bool) -> None:
        """Once answered, it stays only for the evaluations that are under way. Other askers can serve themselves."""
        under_way: set[ev.EvaluationRequested] | None = None

        def observe(run: State, records: list[Record]) -> None:
            nonlocal under_way
            self._catch_up()
            running = set(run.flight.evaluations.values())
            if under_way is None and answer():
                under_way = running
            elif under_way is not None and not (run.ending or told_only or running & under_way):
                engine.interrupt(WAITING.reason, "waiting")

        where = self._log.path
        resuming = launch.resume(
            self.state.name, {}, db=where, changed_task="keep", outside=self._outside, told_only=told_only
        )
        async with resuming as engine:
            await engine.run(observe)

    def _catch_up(self) -> None:
        advance(self._fold, self._log.records(self.state.name, self.state.seq))


def _require_open(run: State, db: Path | None) -> None:
    if run.status in ("finished", "stopped", "failed"):
        more = ("--budget", str(run.usage.proposed + 20)) if run.status == "finished" else ()
        resume = command(db, "resume", run.name, flags=more)
        raise InputError(f"Run '{run.name}' is {run.status}. {run.reason} To go on: {resume}")


def _require_room(run: State) -> None:
    if run.task.format == "imported" or run.task.format == FORMAT:
        raise InputError(f"Run '{run.name}' has no checker that this command can run.")
    if evaluations_left(run) <= 0:
        raise InputError(f"Run '{run.name}' has used up --max-evals. Resume it with a higher one first.")


def _parent(run: State, candidate: int | None, parent: int | None) -> int | None:
    if candidate is not None:
        if (
            not 0 <= candidate < len(run.candidates)
            or run.candidates[candidate].method in (TOLD, "initial")
            or parent is not None
        ):
            raise InputError("--candidate takes the number that `evolog ask` gave, and no --parent.")
        return run.candidates[candidate].parent
    if parent is not None and not (0 <= parent < len(run.candidates) and run.candidates[parent].code):
        raise InputError(f"Run '{run.name}' has no candidate {parent} with a program.")
    start = run.best or run.initial
    return parent if parent is not None else start.id if start else None


def _code(run: State, candidate: int | None) -> str:
    return run.texts[run.task.initial if candidate is None else run.candidates[candidate].code]

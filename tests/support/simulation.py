"""The real engine and a real log, with a scripted model and a scripted score in this process.

It is for what takes thousands of candidates. Nothing is sandboxed, since no candidate is ever executed.

    world = Simulation(score=lambda trial: ..., respond=lambda model, request: "a reply", initial="...")
    state = world.run(db, budget=200, search="greedy")
"""

import asyncio
import inspect
import random
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from evolog.engine.models.model import Reply, Terms
from evolog.engine.runs import launch
from evolog.engine.tasks.contract import LoadedTask, Outcome
from evolog.eventlog.events import Task
from evolog.eventlog.texts import text_id

USUAL = {"seed": 0, "workers": 1, "search": "best-of-n"}


@dataclass
class Simulation:
    score: object
    """Trial -> an Outcome, a score, or None for a crash. It may be async, as may the other two."""
    respond: object = None
    """(model name, Request) -> a Reply or its text."""
    call: object = None
    """(code, function, args, seed) -> (value, error), for policies' scripts."""
    initial: str | None = "x = 1.0\n"
    task: dict = field(default_factory=dict)
    """Fields of the recorded Task, such as direction or cases."""
    terms: Terms = field(default_factory=Terms)
    jitter: int = 0
    """Up to this many turns of the event loop pass before each result, so that results arrive out of order."""

    sandbox = {"backend": "simulation"}

    def __post_init__(self):
        self._rng = random.Random(0)

    @property
    def loaded(self):
        contents = {text_id(self.initial): self.initial.encode()} if self.initial else {}
        fields = {"name": "simulated", "format": "simulated", "fingerprint": "simulated"} | self.task
        return LoadedTask(Task(initial=next(iter(contents), None), **fields), contents)

    @property
    def outside(self):
        return launch.Outside(lambda name, options: _Model(self, name), self._open)

    def run(self, db, name=None, **given):
        """Keywords are settings; write a dotted one as **{"mcts.children": 3}."""
        given = {"models": ["scripted" if self.respond else "mutate"], **USUAL} | given
        return finish(launch.start(self.loaded, given, db=db, name=name, outside=self.outside))

    def resume(self, db, run=None, **given):
        return finish(launch.resume(run, given, db=db, changed_task="keep", outside=self.outside))

    def fork(self, db, run=None, at=None, name=None, **given):
        return finish(launch.fork(run, at, given, db=db, name=name, changed_task="keep", outside=self.outside))

    async def evaluate(self, trial):
        outcome = await self.result_of(self.score, trial)
        if isinstance(outcome, Outcome):
            return outcome
        return Outcome("crashed", feedback="It crashed.") if outcome is None else Outcome("scored", float(outcome))

    async def result_of(self, function, *arguments):
        for _ in range(self._rng.randint(0, self.jitter)):
            await asyncio.sleep(0)
        result = function(*arguments)
        return await result if inspect.isawaitable(result) else result

    @asynccontextmanager
    async def _open(self, task, read, host):
        yield _Evaluator(self)


@dataclass
class _Evaluator:
    world: Simulation
    sandbox = Simulation.sandbox

    async def evaluate(self, trial):
        return await self.world.evaluate(trial)

    async def call(self, *arguments):
        return await self.world.result_of(self.world.call, *arguments)


@dataclass
class _Model:
    world: Simulation
    name: str

    @property
    def terms(self):
        return self.world.terms

    async def complete(self, request):
        answer = await self.world.result_of(self.world.respond, self.name, request)
        return Reply(answer) if isinstance(answer, str) else answer

    async def aclose(self):
        pass


def finish(launching, observe=lambda run, records: None):
    """The final state. Its texts cannot be read any more, as its log is closed: `evolog.History` reads them."""

    async def run():
        async with launching as engine:
            # Only a power cut would tell the difference, and syncing takes two fifths of a simulation's time.
            engine.log.connection.execute("PRAGMA synchronous = OFF")
            return await engine.run(observe)

    return asyncio.run(run())

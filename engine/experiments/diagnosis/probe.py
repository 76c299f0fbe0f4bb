"""The probe: ordinary runs, one after another, until the verdict is firm or the budget is used."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from random import Random

import msgspec
from msgspec.structs import replace

from ....analysis.contrasts import covers
from ....analysis.traces import Configuration, Trace
from ....eventlog import events as ev
from ....eventlog.locks import hold_run, is_held
from ....eventlog.reader import Log
from ....eventlog.writer import Writer
from ...errors import InputError, SetupError
from ...loop.engine import Engine
from ...loop.replay import state_at
from ...runs import launch
from ...settings import STOP_RULES
from ...tasks.contract import LoadedTask
from .case import Case, probe_name
from .design import Design
from .planning import Experiment, next_experiment

Launching = AbstractAsyncContextManager[Engine]


def is_probing(log: Log, run: str) -> bool:
    return is_held(log.path, _lock(run))


@contextmanager
def only_probe(log: Log, run: str) -> Iterator[None]:
    if is_probing(log, run):
        raise InputError(f"A probe of '{run}' is running already. `evolog stop` ends it.")
    with hold_run(log.path, _lock(run)):
        yield


def _lock(run: str) -> str:
    return f"\nprobe of {run}"  # No run has a line break in its name.


@dataclass
class Probe:
    case: Case
    design: Design
    tell: Callable[[str], None] = lambda news: None
    outside: launch.Outside = launch.REAL
    _engine: Engine | None = None
    _interrupted: bool = False

    def interrupt(self, reason: str) -> None:
        """End once the calls in flight, which are paid for, have."""
        self._interrupted = True
        if self._engine:
            self._engine.interrupt(reason)

    async def run(self) -> str:
        """Returns why it ended: `decided`, `inconclusive`, `budget`, `max_cost` or `stopped`."""
        outcome = await self._finish_interrupted() or await self._experiment()
        if outcome != "stopped":
            self._record()
        return outcome

    async def _finish_interrupted(self) -> str | None:
        for trace in self.case.probes:
            done = trace.status == "finished" and trace.ended_by != "max_cost"
            if done or (arm := self.design.arms.get(trace.configuration)) is None or not self.case.is_own(trace):
                continue
            if (trace.settings.get("budget") or 0) - trace.proposed > self._candidates_left:
                return "budget"
            self.tell(f"{trace.run}: going on where it was left.")
            given = {key: value for key, value in arm.given.items() if key not in ("models", "search", "seed")}
            given["max_cost"] = self._max_cost(trace.cost)
            db = self.case.log.path
            launching = launch.resume(trace.run, given, db=db, changed_task="keep", outside=self.outside)
            if outcome := await self._execute(launching):
                return outcome
        return None

    async def _experiment(self) -> str:
        cut_short: set[Configuration] = set()
        while True:
            rivals = [each for each in self.design.rivals if each not in cut_short]
            experiment = next_experiment(self.case.evidence, self.case.verdict, rivals, self.case.continued)
            if experiment is None or experiment.configuration in cut_short:
                return "inconclusive" if self.case.verdict.provisional else "decided"
            if experiment.candidates > self._candidates_left:
                return "budget"
            taken = set(self.case.log.run_names())
            name = next(each for number in count(1) if (each := probe_name(self.case.run.run, number)) not in taken)
            self.tell(f"{name}: {experiment.purpose}.")
            if outcome := await self._execute(self._launch(experiment, name)):
                return outcome
            if not _is_complete(self.case.traces[-1], experiment):
                cut_short.add(experiment.configuration)

    def _launch(self, experiment: Experiment, name: str) -> Launching:
        run, log, arm = self.case.run, self.case.log, self.design.arms[experiment.configuration]
        if experiment.longer:
            at = log.span(run.run)[1]
            state = state_at(log, run.run, at)
            settled = state.usage.proposed - sum(work.chosen is not None for work in state.work.values())
            limits = {"budget": settled + experiment.candidates, "max_cost": self._max_cost(state.usage.cost)}
            given = {**arm.given, **dict.fromkeys(STOP_RULES), **limits}
            return launch.fork(run.run, at, given, db=log.path, name=name, changed_task="keep", outside=self.outside)
        settings = replace(
            arm.settings,
            seed=Random(f"{arm.settings.seed} {name}").getrandbits(31),
            budget=experiment.candidates,
            max_cost=self._max_cost(),
            target=run.task.max_score,
        )
        loaded = LoadedTask(run.task, {key: log.texts.raw(key) for key in run.task.texts()})
        return launch.begin(loaded, settings, arm.plugins, db=log.path, name=name, outside=self.outside)

    async def _execute(self, launching: Launching) -> str | None:
        """Returns why the probe must end, if it must."""
        async with launching as self._engine:
            if self._interrupted:
                self._engine.interrupt("Interrupted.")
            state = await self._engine.run()
        if self._interrupted:
            raise asyncio.CancelledError
        self.case = self.case.including(state.name)
        if state.status == "failed":
            raise SetupError(f"The probe's run '{state.name}' failed: {state.reason} Probe again once that is fixed.")
        best = "no score" if state.best_score is None else f"best score {state.best_score:.7g}"
        self.tell(f"{state.name}: {best}.")
        if state.stops or state.status != "finished":
            return "stopped"
        return "max_cost" if self.case.traces[-1].ended_by == "max_cost" else None

    @property
    def _candidates_left(self) -> int:
        return self.design.candidates - self.case.probed

    @property
    def spent(self) -> float:
        return sum(each.cost - each.inherited_cost for each in self.case.probes)

    def _max_cost(self, continued: float = 0.0) -> float | None:
        """A run's limit is a total, so it includes what the run that it continues has cost."""
        return None if self.design.dollars is None else max(0.0, self.design.dollars - self.spent) + continued

    def _record(self) -> None:
        case, verdict = self.case, self.case.verdict
        evidence = {
            "runs": [each.run for each in case.probes],
            "final_scores": case.evidence.final_scores,
            "contrasts": case.evidence.contrasts,
        }
        plain = msgspec.json.decode(msgspec.json.encode(evidence))
        event = ev.ProbeFinished(verdict.regime, verdict.provisional, verdict.summary, case.run.proposed, plain)
        with Writer(case.log.path) as log, log.transaction():
            if event not in [record.event for record in log.records(case.run.run, types=[event.type])][-1:]:
                log.append(case.run.run, event)


def _is_complete(trace: Trace, experiment: Experiment) -> bool:
    """A method can run out of things to try. To repeat such a run would use the budget and show nothing."""
    return trace.proposed > trace.inherited and covers(trace, trace.inherited + experiment.candidates)

"""A light record of a run, read from the log without replaying it."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ..eventlog import events as ev
from ..eventlog.listing import RunInfo, list_runs
from ..eventlog.reader import END, Log
from ..eventlog.records import Record

MAX_SCORE = 1e300
"""Checkers return the largest float as a penalty. It is read as this, so that sums and differences stay finite."""


class Configuration(msgspec.Struct, frozen=True, order=True):
    """The components that an experiment varies. Runs that share them are repeats, whatever their seeds."""

    models: tuple[str, ...]
    search: str
    allocator: str
    genes: str

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Configuration":
        return cls(tuple(sorted(settings["models"])), settings["search"], settings["allocator"], settings["genes"])

    @property
    def generator(self) -> str:
        return " + ".join(self.models)


class Step(msgspec.Struct, frozen=True, gc=False):
    """A candidate with a verdict. The last four fields are what the run had used when it got that verdict."""

    candidate: int
    parent: int | None
    model: str | None
    operator: str
    status: ev.Status
    score: float | None
    spread: float | None = None
    digest: str | None = None
    code: ev.TextId | None = None
    inherited: bool = False
    proposed: int = 0
    """Candidates that count against the budget: 0 at the initial program."""
    evaluations: int = 0
    cost: float = 0.0
    seconds: float = 0.0


class Trace(msgspec.Struct, kw_only=True):
    run: str
    task: ev.Task
    settings: dict[str, Any]
    """Those in force at the end."""
    variables: dict[str, Any] = {}
    """Those of them that can change its result, but for its models and limits, by their `--set` keys."""
    status: str
    steps: list[Step] = []
    """In the order of their verdicts."""
    forked_from: str | None = None
    inherited: int = 0
    """Proposed candidates that it shares with `forked_from`. A fork that shares none is a run like any other."""
    switched: int = 0
    """Candidates proposed before its configuration last changed, by a fork or a resume."""
    trial: bool = False
    """It is the trial of a gene, which only compares pairs of children."""
    ended_by: str = ""
    """The stop rule that ended its search."""
    cost: float = 0.0
    unpriced_calls: int = 0
    rechecks: list[tuple[float, float]] = []
    """The recorded score of each winner, and the one that it got when it was evaluated again."""

    @property
    def configuration(self) -> Configuration:
        return Configuration.of(self.settings)

    @property
    def imported(self) -> bool:
        return self.task.format == "imported"

    @property
    def proposed(self) -> int:
        return self.steps[-1].proposed if self.steps else 0

    @property
    def has_ended(self) -> bool:
        """A run that stopped because its model had nothing new to say has a result like any other."""
        return self.status == "finished" or (self.status == "stopped" and self.ended_by != "stop")

    @property
    def priced(self) -> bool:
        """Whether `cost` is all that it cost. An import with no costs was not free."""
        return not self.unpriced_calls and (self.cost > 0 or not self.imported)

    def merit(self, score: float) -> float:
        """A score turned so that more is better. It turns a merit back into a score, too."""
        return 0.0 - score if self.task.direction == "minimize" else score

    def improvements(self) -> list[Step]:
        """Each candidate that was the best so far, the first with a score included."""
        found: list[Step] = []
        best = float("-inf")
        for step in self.steps:
            if step.score is not None and self.merit(step.score) > best:
                best = self.merit(step.score)
                found.append(step)
        return found

    def best(self, within: float = float("inf")) -> float | None:
        """The best score among the first `within` proposed candidates and the initial program."""
        scores = (step.score for step in self.steps if step.score is not None and step.proposed <= within)
        return max(scores, key=self.merit, default=None)


def read_trace(log: Log, run: str, until: int = END) -> Trace:
    return _read(log, list_runs(log, run)[0], until)


def read_traces(log: Log, fingerprint: str | None = None, until: int = END) -> list[Trace]:
    """Every search, or those of one task, oldest first."""
    runs = (info for info in list_runs(log) if fingerprint in (None, info.fingerprint))
    begun = (info for info in runs if log.span(info.run)[0] <= until and is_search(log, info.run))
    return [_read(log, info, until) for info in begun]


def is_search(log: Log, run: str) -> bool:
    return not log.rows("SELECT 1 FROM events WHERE run = ? AND type = 'gene_compared' LIMIT 1", (run,))


def independent(traces: Iterable[Trace]) -> list[Trace]:
    """The runs that count as repeats of their configuration.

    A run that changed its configuration midway is a repeat of neither. Of runs that share a history, as a fork and
    its source do, or two runs of `mutate` with one seed, only the longest counts.
    """
    traces = list(traces)
    longest: dict[object, Trace] = {}
    by_name = {trace.run: trace for trace in traces}
    for trace in traces:
        if trace.proposed and not trace.switched and not trace.trial:
            origin = _origin(trace, by_name)
            if origin not in longest or trace.proposed > longest[origin].proposed:
                longest[origin] = trace
    kept = {trace.run for trace in longest.values()}
    return [trace for trace in traces if trace.run in kept]


def continuations(traces: Sequence[Trace]) -> dict[str, str]:
    """The runs that began from a program which another run had found, each with that run."""
    found = {
        step.digest: trace.run
        for trace in reversed(traces)
        for step in trace.improvements()[1:]
        if step.digest and not step.inherited
    }
    firsts = ((trace.run, trace.steps[0].digest) for trace in traces if trace.steps)
    return {run: found[digest] for run, digest in firsts if digest in found and found[digest] != run}


def starts(traces: Sequence[Trace]) -> dict[str, str]:
    """What each run began from. The first program of an import counts only if it is another run's result."""
    later = continuations(traces)
    return {
        trace.run: "" if trace.imported and trace.run not in later else trace.task.initial or "none" for trace in traces
    }


def _origin(trace: Trace, by_name: dict[str, Trace]) -> object:
    configuration, seen = trace.configuration, {trace.run}
    while trace.inherited and trace.forked_from in by_name and trace.forked_from not in seen:
        trace = by_name[trace.forked_from]
        seen.add(trace.run)
    if configuration.models == ("mutate",) and not trace.imported:
        return trace.task.fingerprint, trace.task.initial, configuration, trace.settings.get("seed")
    return configuration, trace.forked_from if trace.inherited else trace.run


_READ = (
    *(ev.RunStarted, ev.RunForked, ev.EngineStarted, ev.SettingsChanged, ev.LimitsChanged, ev.TaskChanged),
    *(ev.PauseRequested, ev.ResumeRequested, ev.SearchEnded, ev.SearchReopened, ev.WinnerChecked, ev.ScoresWithdrawn),
    *(ev.CandidateChosen, ev.CandidateRerouted, ev.CandidateWritten, ev.CandidateSettled),
    *(ev.CallAnswered, ev.EvaluationFinished),
)


def _read(log: Log, info: RunInfo, until: int) -> Trace:
    records = log.records(info.run, until=until, types=[kind.type for kind in _READ])
    first = next(records)
    assert isinstance(first.event, ev.RunStarted)
    trace = Trace(run=info.run, task=first.event.task, settings=first.event.settings, status=info.status)
    trace.trial = not is_search(log, info.run)
    reader = _Reader(trace, first.time)
    for record in records:
        reader.take(record)
    trace.steps = [step for step in reader.settled.values() if step.status != "pending"]
    return trace


def bounded(score: float) -> float:
    return max(-MAX_SCORE, min(score, MAX_SCORE))


class _Reader:
    def __init__(self, trace: Trace, time: float) -> None:
        self.trace, self.time = trace, time
        self.open: dict[int, dict[str, Any]] = {}
        self.settled: dict[int, Step] = {}
        self.proposed = self.evaluations = 0
        self.seconds, self.paused = 0.0, False

    def take(self, record: Record) -> None:
        trace, event = self.trace, record.event
        if not self.paused and not isinstance(event, ev.RunForked | ev.EngineStarted):
            self.seconds += max(0.0, record.time - self.time)
        self.time = record.time
        match event:
            case ev.CandidateChosen(candidate=candidate, choice=choice):
                parent = choice.parents[0] if choice.parents else None
                self.open[candidate] = {"parent": parent, "model": event.model, "operator": choice.operator}
            case ev.CandidateWritten() if event.candidate in self.open:
                self.open[event.candidate].update(digest=event.digest, code=event.code)
            case ev.CandidateSettled():
                self._settle(event)
            case ev.EvaluationFinished():
                self.evaluations += event.kind == "full"
            case ev.CallAnswered():
                trace.cost += event.cost or 0.0
                trace.unpriced_calls += event.cost is None
            case ev.CandidateRerouted():
                self.open[event.candidate]["model"] = event.model
            case ev.SettingsChanged():
                if Configuration.of(event.settings) != trace.configuration:
                    trace.switched = self.proposed
                trace.settings = event.settings
            case ev.LimitsChanged():
                trace.settings = trace.settings | event.limits
            case ev.TaskChanged():
                trace.task = event.task
            case ev.RunForked():
                trace.forked_from, trace.inherited = event.source, self.proposed
                self.settled = {key: replace(step, inherited=True) for key, step in self.settled.items()}
            case ev.SearchEnded():
                trace.ended_by = event.rule
            case ev.SearchReopened():
                trace.ended_by = ""
            case ev.WinnerChecked() if event.score is not None:
                trace.rechecks.append((bounded(event.recorded), bounded(event.score)))
            case ev.ScoresWithdrawn():
                trace.rechecks.clear()
                for key, step in self.settled.items():
                    if step.code and step.status != "duplicate":
                        self.settled[key] = replace(step, status="pending", score=None, spread=None)
            case ev.EngineStarted():
                self.paused, trace.ended_by = False, ""
            case ev.PauseRequested() | ev.ResumeRequested():
                self.paused = isinstance(event, ev.PauseRequested)

    def _settle(self, event: ev.CandidateSettled) -> None:
        score, spread = (each and bounded(each) for each in (event.score, event.spread))
        verdict: dict[str, Any] = {"status": event.status, "score": score, "spread": spread}
        if (known := self.open.pop(event.candidate, None)) is None:
            if event.candidate in self.settled:
                self.settled[event.candidate] = replace(self.settled[event.candidate], **verdict)
        elif event.counted:
            self.proposed += known["operator"] != "initial"
            self.settled[event.candidate] = Step(
                event.candidate,
                **known,
                **verdict,
                proposed=self.proposed,
                evaluations=self.evaluations,
                cost=self.trace.cost,
                seconds=self.seconds,
            )

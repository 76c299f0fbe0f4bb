"""What the analysis knows of a run."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from ..eventlog import events as ev
from .judgement import Judge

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
    """A candidate with a verdict. The last two fields are what the run had used when it got that verdict."""

    candidate: int
    parent: int | None
    model: str | None
    operator: str
    status: ev.Status
    score: float | None
    spread: float | None = None
    digest: str | None = None
    code: ev.TextId | None = None
    confirmed: bool = False
    """Its score is the mean of fresh measurements."""
    passed_over: bool = False
    """It showed no gain when it was measured again."""
    inherited: bool = False
    proposed: int = 0
    """Candidates that count against the budget: 0 at the initial program."""
    cost: float = 0.0


class Trace(msgspec.Struct, kw_only=True):
    run: str
    task: ev.Task
    settings: dict[str, Any]
    """Those in force at the end."""
    variables: dict[str, Any] = {}
    """Those of them that can change its result, but for its models and limits, by their `--set` keys."""
    status: str
    min_gain: float | None = None
    prompted: bool = True
    """False if no generator reads a prompt, so that its candidates are free and follow from its seed."""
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
    inherited_cost: float = 0.0
    """The part of `cost` that `forked_from` paid."""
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
    def resumable(self) -> bool:
        """Whether a command can continue it. One of `evolve` needs the user's function."""
        return self.task.format not in ("imported", "function")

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

    @property
    def judge(self) -> Judge:
        """It leaves noise aside, which the run has dealt with by measuring again."""
        return Judge(self.task.direction, self.min_gain, start=(self.steps and self.steps[0].score) or 0.0)

    def merit(self, score: float) -> float:
        """A score turned so that more is better. It turns a merit back into a score, too."""
        return 0.0 - score if self.task.direction == "minimize" else score

    def counted(self) -> list[Step]:
        """The candidates that count against the budget."""
        before = [0, *(step.proposed for step in self.steps)]
        return [step for step, proposed in zip(self.steps, before, strict=False) if step.proposed > proposed]

    def improvements(self) -> list[Step]:
        """The first candidate with a score, and each that brought a real gain."""
        found: list[Step] = []
        judge, best = self.judge, None
        for step in self.steps:
            if step.score is not None and not (found and step.passed_over) and judge.improves(step.score, best):
                best = step.score
                found.append(step)
        return found

    def best(self, within: float = float("inf")) -> float | None:
        """The best score among the first `within` proposed candidates and the initial program."""
        return next((step.score for step in reversed(self.improvements()) if step.proposed <= within), None)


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
    if not trace.prompted and not trace.imported:
        return trace.task.fingerprint, trace.task.initial, configuration, trace.settings.get("seed")
    return configuration, trace.forked_from if trace.inherited else trace.run


def bounded(score: float) -> float:
    return max(-MAX_SCORE, min(score, MAX_SCORE))

"""Sorting runs into what may be compared: by task, then by configuration, all at one budget."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import median_low

import msgspec

from ..eventlog import events as ev
from ..words import counted
from .basins import basin_gap, score_range
from .traces import Configuration, Trace, independent

BASELINE = "independent"
NO_SCORE = -math.inf
_LIMITS = ("budget", "max_evals", "max_cost", "max_time")
MAX_REPEATS = 1000
_OWN_ENDS = ("target", "saturated", "no signal", "search", "model")
"""A run that ended by one of these rules would have found no more with a larger budget, or did not want to."""
_NAMED_IN_NOTE = 3


class Setup(msgspec.Struct, frozen=True, order=True):
    """What tells one configuration from another."""

    generator: str
    search: str
    allocator: str
    genes: str
    variant: str = ""
    """Other settings, where runs that agree on the rest differ in them."""

    @classmethod
    def of(cls, configuration: Configuration, variant: str = "") -> "Setup":
        return cls(configuration.generator, configuration.search, configuration.allocator, configuration.genes, variant)


class Group(msgspec.Struct):
    """The runs of one checker and its data."""

    name: str
    task: ev.Task
    arms: dict[Setup, list[Trace]]
    budget: int | None
    """The candidates of each run that count. None if all do, as the runs had the same limits."""
    gap: float
    range: float

    def scores(self, setup: Setup) -> list[float | None]:
        return [trace.best(math.inf if self.budget is None else self.budget) for trace in self.arms[setup]]

    def merits(self, setup: Setup) -> list[float]:
        merit = self.arms[setup][0].merit
        return [NO_SCORE if score is None else merit(score) for score in self.scores(setup)]


def arrange(traces: Sequence[Trace], budget: int | None = None) -> tuple[list[Group], list[str]]:
    """The groups, and notes on every run that is left out or cut short."""
    by_task: dict[tuple[str, str], list[Trace]] = defaultdict(list)
    for trace in traces:
        by_task[trace.task.fingerprint, trace.task.direction].append(trace)
    namesakes = Counter(runs[0].task.name for runs in by_task.values())
    notes = [
        f"There are {count} tasks named {name}, with different checkers, data or directions. No score of one is"
        " compared with a score of another."
        for name, count in namesakes.items()
        if count > 1
    ]
    groups = []
    for (fingerprint, direction), runs in by_task.items():
        name = runs[0].task.name
        name += f" ({fingerprint[:6]}{', minimized' * (direction == 'minimize')})" * (namesakes[name] > 1)
        if group := _group(name, runs, budget, notes):
            groups.append(group)
    return groups, notes


def _group(name: str, runs: Sequence[Trace], budget: int | None, notes: list[str]) -> Group | None:
    """None if no run is left. What is left out or cut short is added to `notes`."""
    arms = _by_setup(runs)

    def keep(choose: Callable[[list[Trace]], list[Trace]], why: str) -> list[Trace]:
        before = {trace.run for each in arms.values() for trace in each}
        arms.update({setup: choose(each) for setup, each in arms.items()})
        kept = [trace for each in arms.values() for trace in each]
        gone = before - {trace.run for trace in kept}
        notes.extend(_left_out([trace for trace in runs if trace.run in gone], why))
        return kept

    repeats = keep(
        independent,
        "Only independent repeats count: not a run with no candidate, one that changed its configuration midway,"
        " a gene's trial, or the shorter of two that share a history",
    )
    horizon = budget if budget is not None else _horizon(repeats)
    why = "They have not finished" if horizon is None else f"They stopped short of {counted(horizon, 'candidate')}"
    keep(lambda each: [trace for trace in each if _reaches(trace, horizon)], why)
    kept = keep(lambda each: each[:MAX_REPEATS], f"Only the first {MAX_REPEATS:,} runs of a configuration count")
    if horizon is not None and (longer := sum(trace.proposed > horizon for trace in repeats)):
        notes.append(
            f"{name}: so that budgets are equal, each run counts only up to candidate {horizon:,}."
            f" That cuts {longer:,} of {counted(len(repeats), 'run')} short."
        )
    filled = {setup: each for setup, each in arms.items() if each}
    return Group(name, runs[0].task, filled, horizon, basin_gap(kept), score_range(kept)) if kept else None


def labels(setups: Iterable[Setup]) -> dict[Setup, str]:
    """Each by the components in which they differ. The baseline's fixed ones do not count as a difference."""
    setups = list(setups)
    searching = [each for each in setups if each.search != BASELINE]
    shown = [field for field in ("generator", "search") if len({getattr(each, field) for each in setups}) > 1]
    more = [field for field in ("allocator", "genes") if len({getattr(each, field) for each in searching}) > 1]
    baselines = Counter(each.generator for each in setups if each.search == BASELINE)

    def label(setup: Setup) -> str:
        parts = [getattr(setup, field) for field in shown or ("generator", "search")]
        fields = more if setup.search != BASELINE else ["allocator", "genes"] * (baselines[setup.generator] > 1)
        return ", ".join(filter(None, [*parts, *(f"{each} {getattr(setup, each)}" for each in fields), setup.variant]))

    return {setup: label(setup) for setup in setups}


def _by_setup(runs: Sequence[Trace]) -> dict[Setup, list[Trace]]:
    """An imported run's first program is no start that anyone chose, so only other runs differ by theirs."""
    starts_differ = len({trace.task.initial for trace in runs if not trace.imported}) > 1
    alike: dict[Configuration, list[Trace]] = defaultdict(list)
    for trace in runs:
        alike[trace.configuration].append(trace)
    arms = defaultdict(list)
    for each, traces in alike.items():
        settings = [trace.variables for trace in traces]
        keys = sorted(key for key in set().union(*settings) if len({repr(one.get(key)) for one in settings}) > 1)
        for trace, own in zip(traces, settings, strict=True):
            start = [f"initial={(trace.task.initial or 'none')[:6]}"] * starts_differ
            arms[Setup.of(each, " ".join([*start, *(f"{key}={own[key]}" for key in keys if key in own)]))].append(trace)
    return arms


def has_ended(trace: Trace) -> bool:
    """A run that stopped because its model had nothing new to say has a result like any other."""
    return trace.status == "finished" or (trace.status == "stopped" and trace.ended_by != "stop")


def _reaches(trace: Trace, horizon: int | None) -> bool:
    if horizon is None:
        return has_ended(trace)
    return trace.proposed >= horizon or (has_ended(trace) and trace.ended_by in _OWN_ENDS)


def _horizon(runs: Sequence[Trace]) -> int | None:
    """The shortest budget, unless it is under half the usual one. Unfinished runs set it only if none has ended."""
    ended = [trace for trace in runs if has_ended(trace)]
    limits = {tuple(trace.settings.get(key) for key in _LIMITS) for trace in ended}
    if len(limits) == 1 and any(next(iter(limits))[1:]):
        return None
    lengths = [
        trace.settings.get("budget") if trace.ended_by in _OWN_ENDS and ended else trace.proposed
        for trace in ended or runs
    ]
    known = [each for each in lengths if each] or [max((trace.proposed for trace in runs), default=0)]
    return min(each for each in known if 2 * each >= median_low(known))


def _left_out(runs: Sequence[Trace], why: str) -> list[str]:
    names = ", ".join(trace.run for trace in runs[:_NAMED_IN_NOTE])
    more = f" and {len(runs) - _NAMED_IN_NOTE} more" * (len(runs) > _NAMED_IN_NOTE)
    return [f"Left out: {names}{more}. {why}."] * bool(runs)

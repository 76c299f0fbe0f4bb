"""Sorting runs into what may be compared: by task, then by configuration, all at one budget."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ..eventlog import events as ev
from ..words import listed
from .basins import basin_gap, score_range
from .measures import FINAL_SCORE, Measure
from .traces import Configuration, Trace, continuations, independent, starts

BASELINE = "independent"
NO_SCORE = -math.inf
MAX_REPEATS = 1000
"""The gain between two configurations takes memory for every pair of their runs."""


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
    measure: Measure
    gap: float
    range: float

    @property
    def traces(self) -> list[Trace]:
        return [trace for traces in self.arms.values() for trace in traces]

    @property
    def budget(self) -> int | None:
        return None if self.measure.by != "candidates" or self.measure.limit is None else int(self.measure.limit)

    def scores(self, setup: Setup) -> list[float | None]:
        return [self.measure.of(trace) for trace in self.arms[setup]]

    def merits(self, setup: Setup) -> list[float]:
        merit = self.arms[setup][0].merit
        return [NO_SCORE if score is None else merit(score) for score in self.scores(setup)]


def arrange(traces: Sequence[Trace], wanted: Measure = FINAL_SCORE) -> tuple[list[Group], list[str]]:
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
        if group := _group(name, runs, wanted, notes):
            groups.append(group)
    return groups, notes


def _group(name: str, runs: Sequence[Trace], wanted: Measure, notes: list[str]) -> Group | None:
    """None if no run is left. What is left out or cut short is added to `notes`."""
    arms, later = _by_setup(runs), continuations(runs)

    def keep(choose: Callable[[list[Trace]], list[Trace]], why: str) -> list[Trace]:
        before = {trace.run for each in arms.values() for trace in each}
        arms.update({setup: choose(each) for setup, each in arms.items()})
        kept = [trace for each in arms.values() for trace in each]
        if gone := before - {trace.run for trace in kept}:
            notes.append(f"Left out: {listed([trace.run for trace in runs if trace.run in gone])}. {why}.")
        return kept

    repeats = keep(
        independent,
        "Only independent repeats count: not a run with no candidate, one that changed its configuration midway,"
        " a gene's trial, or the shorter of two that share a history",
    )
    if later:
        notes.append(f"Begun from another run's result, and so no repeat of a run begun afresh: {listed([*later])}.")
    if wanted.by != "candidates":
        repeats = keep(lambda each: [trace for trace in each if trace.priced], "Their cost is not known")
    measure = wanted.fitted_to(repeats)
    keep(lambda each: [*filter(measure.applies_to, each)], measure.why_not)
    kept = keep(lambda each: each[:MAX_REPEATS], f"Only the first {MAX_REPEATS:,} runs of a configuration count")
    notes += (f"{name}: {note}" for note in measure.notes(kept))
    filled = {setup: each for setup, each in arms.items() if each}
    return Group(name, runs[0].task, filled, measure, basin_gap(kept), score_range(kept)) if kept else None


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
    began = starts(runs)
    starts_differ = len(set(began.values())) > 1
    alike: dict[Configuration, list[Trace]] = defaultdict(list)
    for trace in runs:
        alike[trace.configuration].append(trace)
    arms = defaultdict(list)
    for each, traces in alike.items():
        settings = [trace.variables for trace in traces]
        keys = sorted(key for key in set().union(*settings) if len({repr(one.get(key)) for one in settings}) > 1)
        for trace, own in zip(traces, settings, strict=True):
            start = [f"initial={began[trace.run][:6]}"] if starts_differ and began[trace.run] else []
            arms[Setup.of(each, " ".join([*start, *(f"{key}={own[key]}" for key in keys if key in own)]))].append(trace)
    return arms

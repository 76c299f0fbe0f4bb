"""Which configurations are better, by how much, and whether the runs suffice to say."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean, median
from typing import Literal

import msgspec
from msgspec.structs import replace

from . import ranks
from .arms import BASELINE, NO_SCORE, Group, Setup, arrange, labels
from .basins import MIN_RUNS, Basin, find_basins
from .interaction import interaction
from .measures import FINAL_SCORE, Measure
from .traces import Trace

REFERENCE = "best-of-n"
MAX_LEVELS = 4
"""With more, each is compared with one of them, as all pairs would leave no power."""

Question = Literal["sampling", "search", "generator", "allocator", "genes", "variant", "other"]
Verdict = Literal["better", "worse", "no evidence", "too few repeats"]
_COMPONENTS: tuple[Question, ...] = ("search", "generator", "allocator", "genes", "variant")


class Standing(msgspec.Struct, frozen=True):
    """One configuration's runs on one task."""

    configuration: str
    setup: Setup
    runs: list[str]
    scores: list[float | None]
    median: float | None
    """None if half the runs or more have no score."""
    basins: list[Basin]
    cost: float | None
    """Of a run, on average, if every call's is known."""


class Standings(msgspec.Struct, frozen=True):
    task: str
    fingerprint: str
    direction: str
    budget: int | None
    """The candidates of each run that count, if runs are compared by candidates and not all count."""
    measure: Measure
    configurations: list[Standing]
    """Best median first."""


class Contrast(msgspec.Struct, frozen=True, kw_only=True):
    question: Question
    configuration: str
    against: str
    runs: tuple[int, int]
    probability: float
    """That a run of `configuration` beats one of `against`."""
    interval: tuple[float, float] | None
    gains: dict[str, float | None]
    """By task, in its own units. More is better in either direction."""
    share_of_range: float | None
    """The mean gain, as a share of each task's range."""
    p: float
    corrected_p: float | None = None
    verdict: Verdict = "too few repeats"
    repeats_needed: int | None = None


class Interaction(msgspec.Struct, frozen=True):
    f: float
    p: float
    verdict: Literal["interaction", "no evidence", "too few repeats"]


class Comparison(msgspec.Struct, frozen=True):
    tasks: list[Standings]
    comparisons: list[Contrast]
    interaction: Interaction | None
    notes: list[str]


def compare(traces: Sequence[Trace], measure: Measure = FINAL_SCORE, against: str | None = None) -> Comparison:
    return compare_groups(*arrange(traces, measure), against)


def compare_groups(groups: Sequence[Group], notes: Sequence[str], against: str | None = None) -> Comparison:
    names = labels(dict.fromkeys(setup for group in groups for setup in group.arms))
    sizes = {setup: sum(len(group.arms.get(setup, ())) for group in groups) for setup in names}
    families: dict[Question, list[tuple[Contrast, list[Group], float]]] = defaultdict(list)
    for question, one, other in _pairs(sizes, against):
        if shared := [group for group in groups if one in group.arms and other in group.arms]:
            least = ranks.smallest_p([(len(group.arms[one]), len(group.arms[other])) for group in shared])
            families[question].append((_contrast(question, shared, one, other, names), shared, least))
    contrasts = [each for family in families.values() for each in _judged(family)]
    return Comparison([_standings(group, names) for group in groups], contrasts, _interaction(groups), list(notes))


def _pairs(sizes: dict[Setup, int], against: str | None) -> Iterator[tuple[Question, Setup, Setup]]:
    """Configurations that differ in one component. One that has no such neighbour meets the most repeated one."""
    searching = [setup for setup in sizes if setup.search != BASELINE]
    found: list[tuple[Question, Setup, Setup]] = []
    for baseline in (setup for setup in sizes if setup.search == BASELINE):
        found += [("sampling", setup, baseline) for setup in searching if setup.generator == baseline.generator]
    for component in _COMPONENTS:
        rows = defaultdict(list)
        for setup in searching or sizes:
            rows[replace(setup, **{component: ""})].append(setup)
        for row in rows.values():
            levels = {getattr(setup, component): setup for setup in row}
            reference = levels.get(against) or levels.get(REFERENCE if component == "search" else None)
            if reference is None and len(row) > MAX_LEVELS:
                reference = max(row, key=sizes.__getitem__)
            if reference is None:
                found += [(component, later, earlier) for earlier, later in combinations(row, 2)]
            else:
                found += [(component, setup, reference) for setup in row if setup != reference]
    commonest = max(sizes, key=sizes.__getitem__, default=None)
    paired = {commonest, *(setup for _, *both in found for setup in both)}
    yield from found
    yield from (("other", setup, commonest) for setup in sizes if commonest and setup not in paired)


def _contrast(question: Question, groups: list[Group], one: Setup, other: Setup, names: dict[Setup, str]) -> Contrast:
    strata = [(group.merits(one), group.merits(other)) for group in groups]
    gains = [ranks.shift(*pair) for pair in strata]
    shares = [gain and gain / (group.range or 1) for group, gain in zip(groups, gains, strict=True)]
    return Contrast(
        question=question,
        configuration=names[one],
        against=names[other],
        runs=(sum(len(pair[0]) for pair in strata), sum(len(pair[1]) for pair in strata)),
        probability=ranks.improvement(strata),
        interval=ranks.interval(strata),
        gains={group.name: gain for group, gain in zip(groups, gains, strict=True)},
        share_of_range=None if None in shares else fmean(each or 0.0 for each in shares),
        p=ranks.permutation_p(strata),
    )


def _judged(family: list[tuple[Contrast, list[Group], float]]) -> Iterator[Contrast]:
    adjusted = ranks.corrected([each.p for each, _, _ in family], [least for _, _, least in family])
    for (contrast, groups, _), p in zip(family, adjusted, strict=True):
        if p is not None and p <= ranks.LEVEL:
            yield replace(contrast, corrected_p=p, verdict="better" if contrast.probability > 0.5 else "worse")
        elif p is not None and min(contrast.runs) >= MIN_RUNS:
            yield replace(contrast, corrected_p=p, verdict="no evidence")
        else:
            needed = max(MIN_RUNS, ranks.repeats_needed(len(groups), len(family)))
            yield replace(contrast, corrected_p=p, repeats_needed=needed)


def _interaction(groups: Sequence[Group]) -> Interaction | None:
    """Each task, and each choice of the other components, is a layout of its own."""
    layouts: dict[tuple[str, ...], dict[tuple[str, str], list[float]]] = defaultdict(dict)
    for group in groups:
        for setup in (each for each in group.arms if each.search != BASELINE):
            layout = layouts[group.name, setup.allocator, setup.genes, setup.variant]
            layout[setup.generator, setup.search] = group.merits(setup)
    if (found := interaction(list(layouts.values()))) is None:
        return None
    f, p = found
    if min(len(runs) for layout in layouts.values() for runs in layout.values()) * len(layouts) < MIN_RUNS:
        return Interaction(f, p, "too few repeats")
    return Interaction(f, p, "interaction" if p <= ranks.LEVEL else "no evidence")


def _standings(group: Group, names: dict[Setup, str]) -> Standings:
    standings = []
    for setup in sorted(group.arms, key=lambda each: median(group.merits(each)), reverse=True):
        traces, scores, middle = group.arms[setup], group.scores(setup), median(group.merits(setup))
        priced = all(trace.priced for trace in traces)
        standings.append(
            Standing(
                configuration=names[setup],
                setup=setup,
                runs=[trace.run for trace in traces],
                scores=scores,
                median=None if middle == NO_SCORE else traces[0].merit(middle),
                basins=find_basins((each for each in scores if each is not None), group.gap),
                cost=fmean(trace.cost for trace in traces) if priced else None,
            )
        )
    return Standings(group.name, group.task.fingerprint, group.task.direction, group.budget, group.measure, standings)

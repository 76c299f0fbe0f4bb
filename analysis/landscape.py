"""The effective landscape of each generator: what its children score, given what their parents scored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from statistics import median

import msgspec
from msgspec.structs import replace

from .traces import Step, Trace

BANDS = 5
BARRIER_TRIES = 30
"""With no success in 30 tries, the chance of one is below 10%, at 95% confidence."""

Pair = tuple[float, float | None]
"""The merit of a parent, and that of its child if it got a score."""


class Band(msgspec.Struct, frozen=True):
    """The children of parents whose scores run from `worst` to `best`."""

    worst: float
    best: float
    children: int
    improved: int
    median_child: float | None


class Barrier(msgspec.Struct, frozen=True):
    """No parent that scored `score` or better had a better child, in so many tries."""

    score: float
    tries: int
    chance_below: float
    """The upper 95% bound on the chance of improvement there."""


class Landscape(msgspec.Struct, frozen=True):
    generator: str
    candidates: int
    scored: int
    children: int
    """Candidates whose parent had a score."""
    improved: int
    ceiling: float | None
    """Its best score, which is a lower bound on the best that it could reach."""
    bands: list[Band]
    barrier: Barrier | None


def landscapes(traces: Sequence[Trace]) -> list[Landscape]:
    """The highest ceiling first."""
    made: dict[str, list[tuple[Step, float | None]]] = defaultdict(list)
    for step, parent in offspring(traces):
        made[step.model or "unknown"].append((step, parent))
    found = [_landscape(generator, steps, traces[0]) for generator, steps in made.items()]
    return sorted(found, key=lambda each: float("inf") if each.ceiling is None else -traces[0].merit(each.ceiling))


def offspring(traces: Iterable[Trace]) -> Iterator[tuple[Step, float | None]]:
    """Each generated candidate, once however many forks share it, with its parent's score."""
    traces = list(traces)
    names = {trace.run for trace in traces}
    for trace in traces:
        scores = {step.candidate: step.score for step in trace.steps}
        for step in trace.steps:
            shared = step.inherited and trace.forked_from in names
            if not shared and step.operator != "initial" and step.status != "discarded":
                yield step, None if step.parent is None else scores.get(step.parent)


def _landscape(generator: str, steps: list[tuple[Step, float | None]], trace: Trace) -> Landscape:
    merit, judge = trace.merit, replace(trace.judge, direction="maximize")

    def improved(pair: Pair) -> bool:
        return judge.improves(pair[1], pair[0])

    scores = [step.score for step, _ in steps if step.score is not None]
    pairs = [(merit(parent), None if s.score is None else merit(s.score)) for s, parent in steps if parent is not None]
    pairs.sort(key=lambda pair: pair[0])
    bands = []
    for group in _banded(pairs):
        children = [child for _, child in group if child is not None]
        middle = merit(median(children)) if children else None
        bands.append(Band(merit(group[0][0]), merit(group[-1][0]), len(group), sum(map(improved, group)), middle))
    highest = max((pair[0] for pair in pairs if improved(pair)), default=float("-inf"))
    beyond = [parent for parent, _ in pairs if parent > highest]
    barrier = None
    if len(beyond) >= BARRIER_TRIES and merit(beyond[0]) != trace.task.max_score:
        barrier = Barrier(merit(beyond[0]), len(beyond), 1 - 0.05 ** (1 / len(beyond)))
    return Landscape(
        generator=generator,
        candidates=len(steps),
        scored=len(scores),
        children=len(pairs),
        improved=sum(band.improved for band in bands),
        ceiling=max(scores, key=merit, default=None),
        bands=bands,
        barrier=barrier,
    )


def _banded(pairs: list[Pair]) -> list[list[Pair]]:
    """Groups of about equal size. The children of one parent score stay together."""
    groups: list[list[Pair]] = []
    for _, same in groupby(pairs, key=lambda pair: pair[0]):
        if not groups or len(groups[-1]) * BANDS >= len(pairs):
            groups.append([])
        groups[-1] += same
    return groups

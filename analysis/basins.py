"""Basins: the groups into which the final scores of repeated runs fall."""

from collections.abc import Iterable, Sequence
from math import ceil
from statistics import median, median_low

import msgspec

from .traces import Trace

GAP = 0.15
"""The share of a task's range that separates two basins."""
MIN_RUNS = 5
MIN_IN_BASIN = 3
MAX_RUNS = 15


class Basin(msgspec.Struct, frozen=True):
    centre: float
    """The median of its scores."""
    runs: int
    low: float
    high: float
    needs: int
    """How many more runs must end in it before it counts as established."""


def find_basins(scores: Iterable[float], gap: float) -> list[Basin]:
    """Split the sorted scores wherever neighbours are more than `gap` apart. The lowest scores come first."""
    groups: list[list[float]] = []
    for score in sorted(scores):
        if groups and score - groups[-1][-1] <= gap:
            groups[-1].append(score)
        else:
            groups.append([score])
    return [Basin(median(each), len(each), each[0], each[-1], max(0, MIN_IN_BASIN - len(each))) for each in groups]


def in_words(basins: Sequence[Basin]) -> str:
    return ", ".join(f"{basin.runs} near {basin.centre:.5g}" for basin in basins)


def runs_needed(basins: Sequence[Basin], fewest: int = MIN_RUNS, most: int = MAX_RUNS) -> int:
    """How many more runs it should take to have `fewest`, and three in every basin, without passing `most`."""
    done = sum(basin.runs for basin in basins)
    to_fill = [ceil(basin.needs * done / basin.runs) for basin in basins] if len(basins) > 1 else []
    return max(0, min(max([fewest - done, *to_fill]), max(most, fewest) - done))


def basin_gap(traces: Sequence[Trace]) -> float:
    """The gap for the task of these runs: 15% of its range, and more than its noise could explain."""
    return max(GAP * score_range(traces), 3 * noise(traces))


def score_range(traces: Sequence[Trace]) -> float:
    """From where the runs start to the best possible score or, if that is not declared, to the best one seen."""
    starts, tops = [], []
    for trace in traces:
        merits = [trace.merit(step.score) for step in trace.steps if step.score is not None]
        if merits:
            # A good first program would shrink the range to nothing, so the poorer scores count as well.
            starts.append(min(merits[0], sorted(merits)[len(merits) // 10]))
            tops.append(max(merits))
            if trace.task.max_score is not None:
                tops.append(trace.merit(trace.task.max_score))
    return max(tops) - median_low(starts) if starts else 0.0


def noise(traces: Iterable[Trace]) -> float:
    """The typical standard deviation of one program's score, from repeated measurements. 0 if none differ."""
    spreads: list[float] = []
    for trace in traces:
        spreads += (step.spread for step in trace.steps if step.spread is not None and not step.inherited)
        spreads += (abs(again - recorded) / 2**0.5 for recorded, again in trace.rechecks)
    return median_low(spreads) if spreads else 0.0

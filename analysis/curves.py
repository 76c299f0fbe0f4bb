"""A run's best score as its candidates go by."""

from bisect import bisect_right
from statistics import median

from .pareto import Objective
from .traces import Trace

Curve = list[tuple[float, float]]
"""A value that holds from so many candidates or dollars on, until the next point."""
Front = dict[Objective, list[tuple[float, float]]]
"""For each objective, its value and the score of every member of a run's front."""
SATURATED = 0.99


def progress(trace: Trace, budget: float | None = None) -> Curve:
    bests = (each for each in trace.improvements() if budget is None or each.proposed <= budget)
    return [(each.proposed, each.score) for each in bests if each.score is not None]


def against_dollars(trace: Trace, limit: float | None = None) -> Curve:
    bests = (each for each in trace.improvements() if limit is None or each.cost <= limit * (1 + 1e-9))
    return [(each.cost, each.score) for each in bests if each.score is not None]


def saturation(trace: Trace, budget: float | None = None) -> int | None:
    """The candidates by which the run had made 99% of all its gain. None if it never gained."""
    curve = progress(trace, budget)
    if len(curve) < 2:
        return None
    first, last = curve[0][1], curve[-1][1]
    return next(int(count) for count, score in curve if abs(score - first) >= SATURATED * abs(last - first))


def median_curve(curves: list[Curve]) -> Curve:
    """From the point at which every curve has begun."""
    if not curves or not all(curves):
        return []
    start = max(curve[0][0] for curve in curves)
    places = sorted({place for curve in curves for place, _ in curve if place >= start})
    return [(place, median(_at(curve, place) for curve in curves)) for place in places]


def _at(curve: Curve, place: float) -> float:
    return curve[bisect_right(curve, place, key=lambda point: point[0]) - 1][1]

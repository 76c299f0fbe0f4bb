"""How far a configuration gets, how soon, and whether it is still on its way."""

from collections.abc import Sequence
from statistics import median_low

import msgspec

from .curves import saturation
from .reading import Progress
from .traces import Trace

LONGER = 1.25
"""A run this many times as long shows what more budget brings."""


class Reach(msgspec.Struct, frozen=True):
    runs: int
    system_ceiling: float | None
    """The best score of this configuration: a lower bound on what it could reach."""
    generator_ceiling: float | None
    """The best score of its generator under any method: a lower bound likewise."""
    breakthroughs: int
    """Runs that beat the score that they started from."""
    breakthrough_rate: float
    """The share of candidates that did."""
    at_maximum: int
    candidates_to_saturation: int | None
    """The median over the runs that reached the maximum."""
    candidates_to_plateau: int | None
    """The median number after which a run had made 99% of its gain."""
    rising: int
    """Runs that were still gaining at the end or, if they went on for longer, did gain."""
    longer: int
    longer_gained: int


def reach_of(repeats: Sequence[Trace], same_generator: Sequence[Trace], horizon: int, margin: float) -> Reach:
    """`margin` is the least gain that matters."""
    to_maximum, to_plateau, rising, longer, above = [], [], 0, [], 0
    for trace in repeats:
        progress, bests = Progress.of(trace, horizon), trace.improvements()
        if progress.best is None or progress.first is None:
            continue
        start = progress.first if trace.steps[0].score is not None else None
        above += sum(progress.judge.improves(step.score and trace.merit(step.score), start) for step in trace.steps)
        merits = [(step.proposed, trace.merit(step.score)) for step in bests if step.score is not None]
        if progress.judge.improves(final := merits[-1][1], start):
            to_plateau.append(saturation(trace) or merits[0][0])
        if is_saturated(progress):
            to_maximum.append(next(at for at, merit in merits if progress.at_maximum(merit)))
        elif trace.proposed >= LONGER * horizon:
            longer.append(final - progress.best > margin)
        else:
            rising += is_rising(progress, margin)
    return Reach(
        runs=len(repeats),
        system_ceiling=_best(repeats),
        generator_ceiling=_best([*repeats, *same_generator]),
        breakthroughs=len(to_plateau),
        breakthrough_rate=above / max(1, sum(trace.proposed for trace in repeats)),
        at_maximum=len(to_maximum),
        candidates_to_saturation=median_low(to_maximum) if to_maximum else None,
        candidates_to_plateau=median_low(to_plateau) if to_plateau else None,
        rising=rising + sum(longer),
        longer=len(longer),
        longer_gained=sum(longer),
    )


def is_rising(progress: Progress, margin: float) -> bool:
    return progress.read() == "rising" and progress.late()[1] > margin / 2


def is_saturated(progress: Progress) -> bool:
    """Where the best possible score is 0, as for an error, 1% of the way is much: such a run must also have stalled."""
    return progress.at_maximum(progress.best) and (progress.maximum != 0 or progress.read() == "saturated")


def _best(traces: Sequence[Trace]) -> float | None:
    return max((best for trace in traces if (best := trace.best()) is not None), key=traces[0].merit, default=None)

"""A configuration against its rivals, which are those that differ from it in one component."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mean, median_low
from typing import Literal

import msgspec

from .ranks import improvement, permutation_p
from .reach import is_saturated
from .reading import Progress
from .traces import Configuration, Trace

Component = Literal["generator", "mechanism"]
Standing = Literal["better", "likely better", "maybe better", "not ahead"]

LEVEL = 0.025
"""One-sided, and shared among the rivals."""
LIKELY_LEVEL = 0.1
FEW_RIVALS = 4
MIN_RUNS = 3
LONG_ENOUGH = 0.8
"""The share of the horizon that a run must have covered, unless it reached the maximum."""
_OWN_ACCORD = ("search", "saturated", "no signal")
"""The stop rules by which a method itself ends a run."""


class Contrast(msgspec.Struct, frozen=True):
    component: Component
    rival: Configuration
    label: str
    """The value of the component that differs."""
    runs: int
    own_runs: int
    horizon: int
    """Both sides are taken after this many candidates."""
    gain: float
    """The rival's mean less ours. More is better, in either direction."""
    chance: float
    """That a run of the rival beats one of ours. A tie counts half."""
    p: float
    """One-sided, of the exact Mann-Whitney test. It is 1 for a rival that wins no more than half."""
    standing: Standing
    best_run: str
    final_scores: list[float]
    forked: bool = False
    """It is known only from a fork of the run, which is a hint and never a repeat."""


class Scale(msgspec.Struct, frozen=True):
    floor: float
    """The merit that stands for a run with no score."""
    margin: float
    """The least difference that matters."""
    gap: float
    """The difference that separates basins."""


def differs_in(own: Configuration, other: Configuration) -> tuple[Component, str] | None:
    changed = [field for field in own.__struct_fields__ if getattr(own, field) != getattr(other, field)]
    if len(changed) != 1:
        return None
    if changed == ["models"]:
        return "generator", other.generator
    return "mechanism", other.search if changed == ["search"] else f"{changed[0]} {getattr(other, changed[0])}"


def covers(trace: Trace, horizon: int) -> bool:
    """Whether the run shows where its configuration stands after that many candidates."""
    done = trace.ended_by in _OWN_ACCORD
    return done or trace.proposed >= LONG_ENOUGH * horizon or is_saturated(Progress.of(trace))


def contrasts(
    run: Trace, own: Sequence[Trace], repeats: Sequence[Trace], forks: Sequence[Trace], scale: Scale
) -> list[Contrast]:
    """`repeats` are independent runs of any configuration. The most convincing rival comes first."""
    rivals: dict[Configuration, list[Trace]] = defaultdict(list)
    for trace in repeats:
        if differs_in(run.configuration, trace.configuration) and covers(trace, run.proposed // 2):
            rivals[trace.configuration].append(trace)
    found = []
    for traces in rivals.values():
        horizon = median_low(run.proposed if covers(each, run.proposed) else each.proposed for each in traces)
        ours, theirs = ([each for each in side if covers(each, horizon)] for side in (own, traces))
        found.append(_contrast(ours, theirs, horizon, scale, len(rivals)))
    for fork in forks:
        if differs_in(run.configuration, fork.configuration) and fork.configuration not in rivals:
            rivals[fork.configuration] = []
            found.append(msgspec.structs.replace(_contrast([run], [fork], fork.proposed, scale, 1), forked=True))
    order = ("better", "likely better", "maybe better", "not ahead")
    return sorted(
        found, key=lambda each: (order.index(each.standing), each.p * (each.standing == "likely better"), -each.gain)
    )


def _contrast(own: list[Trace], rival: list[Trace], horizon: int, scale: Scale, rivals: int) -> Contrast:
    def final(trace: Trace) -> float:
        return scale.floor if (best := trace.best(horizon)) is None else trace.merit(best)

    ours, theirs = [final(each) for each in own], [final(each) for each in rival]
    gain = mean(theirs) - mean(ours)
    chance = improvement([(theirs, ours)])
    higher_basin = max(theirs) - max(ours) > scale.gap
    p = permutation_p([(theirs, ours)]) / 2 if chance > 0.5 else 1.0
    standing: Standing
    if gain <= scale.margin or (chance < 2 / 3 and not higher_basin):
        standing = "not ahead"
    elif p * rivals <= LEVEL and min(len(ours), len(theirs)) >= MIN_RUNS:
        standing = "better"
    else:
        # The more rivals there are, the further ahead the luckiest of them is.
        p_of_luckiest = p * max(1, rivals / FEW_RIVALS)
        standing = "likely better" if p_of_luckiest <= (0.5 if higher_basin else LIKELY_LEVEL) else "maybe better"
    best, difference = max(rival, key=final), differs_in(own[0].configuration, rival[0].configuration)
    assert difference
    return Contrast(
        component=difference[0],
        rival=best.configuration,
        label=difference[1],
        runs=len(theirs),
        own_runs=len(ours),
        horizon=horizon,
        gain=gain,
        chance=chance,
        p=p,
        standing=standing,
        best_run=best.run,
        final_scores=sorted(score for each in rival if (score := each.best(horizon)) is not None),
    )

"""A configuration against its rivals, which are those that differ from it in one component."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from math import comb
from statistics import fmean, median_low
from typing import Literal

import msgspec

from .reach import is_saturated
from .reading import Progress
from .traces import Configuration, Trace

Component = Literal["generator", "mechanism"]
Standing = Literal["better", "leaning", "promising", "no better"]

LEVEL = 0.025
"""One-sided, and shared among the rivals."""
LEANING_LEVEL = 0.1
FEW_RIVALS = 4
FEWEST_RUNS = 3
LONG_ENOUGH = 0.8
"""The share of the horizon that a run must have covered, unless it reached the maximum."""
_MOST_PERMUTATIONS = 20_000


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
    return trace.proposed >= LONG_ENOUGH * horizon or is_saturated(Progress.of(trace))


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
    order = ("better", "leaning", "promising", "no better")
    return sorted(
        found, key=lambda each: (order.index(each.standing), each.p * (each.standing == "leaning"), -each.gain)
    )


def _contrast(own: list[Trace], rival: list[Trace], horizon: int, scale: Scale, rivals: int) -> Contrast:
    def final(trace: Trace) -> float:
        return scale.floor if (best := trace.best(horizon)) is None else trace.merit(best)

    ours, theirs = [final(each) for each in own], [final(each) for each in rival]
    gain = fmean(theirs) - fmean(ours)
    chance = fmean((a > b) + (a == b) / 2 for a in theirs for b in ours)
    higher_basin = max(theirs) - max(ours) > scale.gap
    p = rank_test(theirs, ours) if gain > 0 else 1.0
    standing: Standing
    if gain <= scale.margin or (chance < 2 / 3 and not higher_basin):
        standing = "no better"
    elif p * rivals <= LEVEL and min(len(ours), len(theirs)) >= FEWEST_RUNS:
        standing = "better"
    else:
        # The more rivals there are, the further ahead the luckiest of them is.
        p_of_luckiest = p * max(1, rivals / FEW_RIVALS)
        standing = "leaning" if p_of_luckiest <= (0.5 if higher_basin else LEANING_LEVEL) else "promising"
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


def rank_test(greater: Sequence[float], lesser: Sequence[float]) -> float:
    """The one-sided p of the Mann-Whitney test. For small samples it is exact, ties included."""
    pooled = [*greater, *lesser]
    if (splits := comb(len(pooled), len(greater))) > _MOST_PERMUTATIONS:
        from scipy.stats import mannwhitneyu

        return float(mannwhitneyu(greater, lesser, alternative="greater", method="asymptotic").pvalue)
    ranks = [sum(2 * (value > other) + (value == other) for other in pooled) for value in pooled]
    observed = sum(ranks[: len(greater)])
    return sum(sum(split) >= observed for split in combinations(ranks, len(greater))) / splits

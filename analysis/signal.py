"""How well the assessor tells candidates apart: ties, cliffs and noise."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from statistics import median

import msgspec

from ..eventlog.events import TextId
from .basins import noise
from .judgement import Judge
from .similarity import COMPARED, Variety, variety
from .traces import Trace

CROWDED_TOP = 0.25
"""If this share of the scores equals the best, those are the ties that matter."""


class Signal(msgspec.Struct, frozen=True):
    candidates: int
    scored: int
    repeated: int
    failures: dict[str, int]
    distinct_scores: int
    tied: int
    tied_score: float | None
    tied_programs: Variety
    cliff: float
    """The widest gap between neighbouring scores, as a share of their range."""
    spread: float
    """Between candidates: a standard deviation that outliers do not sway."""
    noise: float
    """Between measurements of one candidate."""
    measured: int
    """Candidates that were measured more than once."""
    confirmed: int
    """Runs with a gain that fresh measurements have confirmed."""
    drift: float
    """How much better the typical score is in the last third of a run than in the first."""


def signal_of(traces: Sequence[Trace], text: Callable[[TextId], str]) -> Signal:
    """Over the candidates of runs that share no history."""
    steps = [step for trace in traces for step in trace.counted()]
    level = _levels(step.score for step in steps if step.score is not None)
    scores = [level[step.score] for step in steps if step.score is not None]
    counts = Counter(scores)
    tied_score = max(counts, key=traces[0].merit, default=None)
    if tied_score is not None and counts[tied_score] < CROWDED_TOP * len(scores):
        tied_score = counts.most_common(1)[0][0]
    tied = [step for step in steps if step.score is not None and level[step.score] == tied_score]
    codes = list(dict.fromkeys(step.code for step in tied if step.code))
    levels = sorted(counts)
    middle = median(scores) if scores else 0.0
    return Signal(
        candidates=len(steps),
        scored=len(scores),
        repeated=sum(step.status == "duplicate" for step in steps),
        failures=dict(Counter(s.status for s in steps if s.status not in ("scored", "duplicate", "discarded"))),
        distinct_scores=len(levels),
        tied=len(tied),
        tied_score=tied_score,
        tied_programs=variety(map(text, codes[:: max(1, len(codes) // COMPARED)][:COMPARED]), traces[0].task.language),
        cliff=max(((high - low) / (levels[-1] - levels[0]) for low, high in pairwise(levels)), default=0.0),
        spread=1.4826 * median(abs(score - middle) for score in scores) if scores else 0.0,
        noise=noise(traces),
        measured=sum(step.spread is not None for step in steps) + sum(len(trace.rechecks) for trace in traces),
        confirmed=sum(any(step.confirmed for step in trace.improvements()[1:]) for trace in traces),
        drift=median(map(_drift, traces)),
    )


def _levels(scores: Iterable[float]) -> dict[float, float]:
    """Each score, and the lowest from which it differs only by rounding."""
    levels: dict[float, float] = {}
    judge, level = Judge(), None
    for score in sorted(set(scores)):
        levels[score] = level = score if level is None or judge.improves(score, level) else level
    return levels


def _drift(trace: Trace) -> float:
    merits = [trace.merit(step.score) for step in trace.steps if step.score is not None]
    third = len(merits) // 3
    return median(merits[-third:]) - median(merits[:third]) if third else 0.0

"""Time a candidate against the original, in pairs of fresh processes in random order."""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from itertools import combinations
from random import Random
from statistics import median

from ....analysis.speedups import SURE_SPEEDUP, Pair, gains, speedup
from ....sandbox import Result

Run = Callable[[], Awaitable[Result]]
"""One run of a program, in a fresh process."""
Enough = Callable[[Sequence[Pair]], bool]

MAX_PAIRS = 12
"""In one evaluation. Screening may take twice as many."""
MAX_HOLDOUT_PAIRS = 48
MAX_SECONDS = 30.0
"""An evaluation that has three pairs, and has timed for this long, takes no more."""
PLAINLY_SLOWER = math.log(1.15)
FAR_AHEAD = 1.15
PRECISE_ENOUGH = 0.0125
"""The standard error at which an evaluation ends. The engine asks for another where it needs more."""
Z = 2.5
"""Standard errors that settle a comparison."""


class Timer:
    """Decides how many pairs an evaluation needs, from the noise that it has seen in the latest ones."""

    def __init__(self) -> None:
        self._differences: deque[float] = deque(maxlen=400)

    def noise(self, pairs: Sequence[Pair] = ()) -> float:
        """The standard deviation of one pair's gain, were it normal, from the median gap between two."""
        gaps = [*self._differences, *_gaps(pairs)]
        return median(gaps) * 1.048 if len(gaps) >= 3 else math.inf

    def resolution(self, pairs: int) -> float:
        """The relative gain that so many pairs show nine times in ten."""
        return math.expm1(min(5.0, (Z + 1.3) * self.noise() / math.sqrt(pairs)))

    async def measure(self, original: Run, candidate: Run, seed: int, enough: Enough) -> list[Pair]:
        """Of each two pairs, one starts with the original, so that any advantage of going first cancels too."""
        rng, pairs, candidate_first = Random(seed), list[Pair](), False
        while len(pairs) < 2 or not enough(pairs):
            candidate_first = not candidate_first if len(pairs) % 2 else rng.random() < 0.5
            if candidate_first:
                ours, theirs = await candidate(), await original()
            else:
                theirs, ours = await original(), await candidate()
            pairs.append((round(max(theirs.seconds, 1e-6), 6), round(max(ours.seconds, 1e-6), 6)))
        self._differences += _gaps(pairs[:MAX_PAIRS])
        return pairs

    def screening(self, best: float) -> Enough:
        """Until it is plain whether the candidate may beat the best speed-up so far."""

        def enough(pairs: Sequence[Pair]) -> bool:
            lead = math.log(speedup(pairs) / best)
            margin = Z * self._error(pairs)
            if len(pairs) == 2:
                return max(gains(pairs)) - math.log(best) < -max(margin, PLAINLY_SLOWER)
            if abs(lead) > margin or lead < -PLAINLY_SLOWER:
                return True
            # A candidate that looks no better gets no second evaluation, so noise must not hide a gain here.
            may_hide_gain = math.log(SURE_SPEEDUP) - margin < lead <= 0 and sum(map(sum, pairs)) < MAX_SECONDS
            return len(pairs) >= 2 * MAX_PAIRS if may_hide_gain else self.is_precise(pairs)

        return enough

    def confirming(self, best: float) -> Enough:
        """Until the estimate is precise, or every pair is so far ahead of the best that precision cannot matter."""
        bar = math.log(best * FAR_AHEAD)
        return lambda pairs: self.is_precise(pairs) or (len(pairs) >= 4 and min(gains(pairs)) > bar)

    def is_ahead(self, pairs: Sequence[Pair], best: float) -> bool:
        return math.log(speedup(pairs) / best) > Z * self._error(pairs)

    def is_precise(self, pairs: Sequence[Pair]) -> bool:
        """A number of pairs that does not depend on the gain, so that the estimate is unbiased."""
        is_long = sum(map(sum, pairs)) > MAX_SECONDS
        is_settled = len(pairs) >= 4 and len(pairs) % 2 == 0 and self._error(pairs) < PRECISE_ENOUGH
        return len(pairs) >= MAX_PAIRS or (len(pairs) >= 3 and is_long) or is_settled

    async def carries_over(self, rival: Run, candidate: Run, seed: int, gain: float) -> bool:
        """Whether another benchmark shows a fair part of a candidate's gain over its rival."""
        needed = min(max(math.log(gain), 0) / 4, math.log(1.05))

        def lead(pairs: Sequence[Pair]) -> float:
            """In standard errors of these pairs alone, since this benchmark has noise of its own."""
            return (math.log(speedup(pairs)) - needed) / max(Timer()._error(pairs), 1e-9)

        def enough(pairs: Sequence[Pair]) -> bool:
            is_long = len(pairs) >= MAX_HOLDOUT_PAIRS or sum(map(sum, pairs)) > 4 * MAX_SECONDS
            return len(pairs) >= 3 and (is_long or (len(pairs) >= 8 and abs(lead(pairs)) > Z + 1))

        return lead(await Timer().measure(rival, candidate, seed, enough)) > 1

    def _error(self, pairs: Sequence[Pair]) -> float:
        return self.noise(pairs) / math.sqrt(len(pairs))


def _gaps(pairs: Sequence[Pair]) -> list[float]:
    return [abs(a - b) for a, b in combinations(gains(pairs), 2)]

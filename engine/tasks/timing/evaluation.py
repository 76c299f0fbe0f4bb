"""One timed evaluation, whatever the format of its task."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import median

from ....analysis.speedups import MIN_SPEEDUP, Pair, speedup
from ....sandbox import Result
from ..contract import Outcome, Trial
from ..outcomes import clip
from .cores import hold_cores
from .pairs import Enough, Run, Timer

CONFIRMING_EVALUATIONS = 4
"""About how many the engine spends on a gain that is hard to tell."""
MIN_SECONDS = 0.01
"""Below this, starting a process is much of the time."""


class Rejected(Exception):
    """A run has failed, which ends its evaluation."""

    def __init__(self, outcome: Outcome | str) -> None:
        self.outcome = Outcome("invalid", feedback=clip(outcome)) if isinstance(outcome, str) else outcome


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


class Stopwatch:
    def __init__(self) -> None:
        self.timer = Timer()
        self._original: Outcome | None = None

    async def evaluate(self, trial: Trial, original: Run, candidate: Run, is_original: bool) -> Outcome:
        if is_original and self._original:
            return self._original_again(self._original, trial.seed)
        theirs, ours = list[Result](), list[Result]()
        enough: Enough = self.timer.is_precise
        if trial.purpose == "first" and not is_original:
            enough = self.timer.screening(trial.best_score or 1)
        elif trial.purpose == "confirmation" and trial.best_score:
            enough = self.timer.confirming(trial.best_score)
        async with hold_cores(alone=True):
            pairs = await self.timer.measure(_kept(original, theirs), _kept(candidate, ours), trial.seed, enough)
        metrics = {
            "seconds": median(seconds for _, seconds in pairs),
            "original_seconds": median(seconds for seconds, _ in pairs),
            "peak_memory_mb": round(median(run.peak_memory_mb for run in ours), 1),
            "original_peak_memory_mb": round(median(run.peak_memory_mb for run in theirs), 1),
        }
        is_start = is_original and trial.purpose == "first"
        warnings = self._limits(pairs, metrics["original_seconds"]) if is_start else {}
        feedback = f"It takes {duration(metrics['seconds'])}."
        feedback += "" if is_original else f" The original takes {duration(metrics['original_seconds'])}."
        outcome = Outcome("scored", speedup(pairs), metrics, feedback=feedback, pairs=tuple(pairs), warnings=warnings)
        self._original = outcome if is_original else self._original
        return outcome

    def _original_again(self, first: Outcome, seed: int) -> Outcome:
        """The engine repeats it only to learn the noise, which needs no more runs.

        Both sides of its pairs were the same program, so swapping them at random gives an equally likely score.
        """
        rng = Random(seed)
        swapped = [(a, b) if rng.random() < 0.5 else (b, a) for a, b in first.pairs]
        return replace(first, score=speedup(swapped), pairs=(), warnings={})

    async def carries_over(self, trial: Trial, outcome: Outcome, rival: Run, candidate: Run) -> bool:
        async with hold_cores(alone=True):
            return await self.timer.carries_over(
                rival, candidate, trial.seed, (outcome.score or 1) / (trial.best_score or 1)
            )

    def _limits(self, pairs: Sequence[Pair], seconds: float) -> dict[str, str]:
        smallest = MIN_SPEEDUP + self.timer.resolution(CONFIRMING_EVALUATIONS * len(pairs))
        warnings = {
            "resolution": f"The original takes {duration(seconds)}, and two runs of it differ by about "
            f"{self.timer.noise():.1%}. The smallest gain that this benchmark can show is about {smallest:.1%}."
        }
        if seconds < MIN_SECONDS:
            warnings["start-up"] = (
                f"At {duration(seconds)}, start-up is much of the time. Give it 100 ms of work or more."
            )
        return warnings


def _kept(run: Run, results: list[Result]) -> Run:
    async def keeping() -> Result:
        results.append(await run())
        return results[-1]

    return keeping

"""Racing a candidate case by case against the full evaluations of the run."""

import math
from array import array
from functools import lru_cache
from operator import ne
from random import Random
from typing import TYPE_CHECKING

import msgspec

from ....analysis.traces import bounded
from ....eventlog import events as ev
from ...state.state import Candidate, State, Work
from .prediction import FAR, Line, Prediction, fit_line
from .probes import cases_seen
from .protocol import Probe

if TYPE_CHECKING:
    from .forecast import Forecast

MAX_BUNDLES = 400
"""More cases than this are raced in random bundles, which bounds the model's time and memory."""
WINDOW = 24
"""Full evaluations that are remembered."""
MIN_LOOK = 4
"""Bundles. Each look has a cost of its own, such as starting the checker."""
TWIN = 0.04
"""The chance, at most, that a program which differs from an earlier one matches it on all the cases seen."""
SUBTLETY = (0.25, 0.5, 0.75, 1.0)
"""New behaviour may show on these shares of the cases on which it has before."""
SURE = 1.0
"""A candidate this many standard errors ahead is not looked at again."""


class Row(msgspec.Struct, frozen=True):
    """A full evaluation."""

    candidate: int
    merit: float
    scores: bytes
    """One float for each bundle, scaled so that their mean is that of the cases."""
    mean: float
    novelty: int
    """On how many bundles it differed from the most similar row before it."""

    @property
    def values(self) -> "array[float]":
        return array("d", self.scores)


class Race(msgspec.Struct):
    rows: list[Row] = []
    plain: bool = True
    """Whether every score so far has been the mean of its cases."""

    def learn(self, run: State, candidate: Candidate, results: list[ev.EvaluationFinished]) -> None:
        """Of a noisy task's measurements, the same are believed as for the score."""
        measured = [_bundled(run, result) for result in results[1:] or results]
        bundles = len(_bundles(run.task.cases, run.settings.seed))
        if candidate.score is None or not measured or any(len(each) != bundles for each in measured):
            return
        scores = array("d", (math.fsum(each[index] for each in measured) / len(measured) for index in range(bundles)))
        mean = math.fsum(scores) / bundles
        self.plain &= abs(mean - candidate.score) <= 5e-5 * (max(scores) - min(scores)) + 1e-9 * abs(mean)
        rows = [row for row in self.rows if len(row.values) == bundles]
        novelty = min((sum(map(ne, row.values, scores)) for row in rows), default=0)
        if rows and not novelty and self.plain:
            return
        rows.append(Row(candidate.id, run.merit(candidate.score), scores.tobytes(), mean, novelty))
        if len(rows) > WINDOW:
            rows.remove(next(row for row in rows if row is not _leader(rows)))
        self.rows = rows

    def line(self, run: State) -> Line | None:
        """How merit follows the mean of the cases. None until that is known."""
        if not self.rows or len(self.rows[-1].values) != len(_bundles(run.task.cases, run.settings.seed)):
            return None
        return Line(run.merit(1.0)) if self.plain else fit_line([(row.mean, row.merit) for row in self.rows])

    def assess(
        self, run: State, work: Work, line: Line, bar: float, look: int
    ) -> tuple[Prediction | None, Probe | None]:
        """How the candidate stands against the merit `bar`, and the next `look` or more cases if that is in doubt."""
        from .forecast import forecast  # numpy is slow to import, and most runs race nothing.

        seen = _bundled(run, work.results[-1]) if work.results else {}
        leader, parent = _leader(self.rows), run.candidates[work.candidate].parent
        anchor = next((row for row in self.rows if row.candidate == parent), leader)
        expected = forecast(tuple(row.scores for row in self.rows), leader.scores, anchor.scores, seen)
        bundles = _bundles(run.task.cases, run.settings.seed)
        least = min(max(MIN_LOOK, math.ceil(look * len(bundles) / run.task.cases)), math.ceil(len(bundles) / 4))
        prediction, step = None, least
        if seen:
            evidence = f"after {sum(len(bundles[each]) for each in seen)} of {run.task.cases} cases"
            prediction, step = self._weigh(run, seen, expected, line, bar, evidence)
        cases = sorted(case for each in expected.upcoming[: step and max(step, least)] for case in bundles[each])
        return prediction, Probe(tuple(cases)) if cases else None

    def _weigh(
        self, run: State, seen: dict[int, float], expected: "Forecast", line: Line, bar: float, evidence: str
    ) -> tuple[Prediction, int]:
        """The prediction, and how many more bundles to look at. With none, only a full evaluation can tell more."""
        leader, count = _leader(self.rows), len(seen)
        twin = None if run.varies or run.task.noisy else self._twin(seen)
        if twin and not run.improves(run.merit(twin.merit), run.merit(bar)) and line.scatter <= 1e-9 * abs(twin.merit):
            needed = self._cases_to_tell_apart(twin)
            same = f"the same scores as candidate {twin.candidate} {evidence}"
            if count >= needed:
                return Prediction(-FAR, same), 0
            if run.judge.ties(run.merit(twin.merit), run.merit(bar)):
                step = needed - count
                return Prediction(0.0, f"{same}, which proves no tie"), step if step <= len(expected.upcoming) else 0
        gain = expected.mean - leader.mean
        error = math.hypot(line.slope * expected.error, line.error(gain))
        freedom = min(expected.freedom, line.freedom) if line.error(gain) > error / 2 else expected.freedom
        prediction = Prediction.of(leader.merit - bar + line.slope * gain, error, freedom, evidence)
        if prediction.lead >= SURE and count >= 4 * MIN_LOOK:
            return prediction, 0
        return prediction, math.ceil(count * (0.3 if prediction.lead < -SURE else 0.7))

    def _twin(self, seen: dict[int, float]) -> Row | None:
        """The best row with exactly these scores."""
        twins = [row for row in self.rows if not any(map(ne, map(row.values.__getitem__, seen), seen.values()))]
        return _leader(twins) if twins else None

    def _cases_to_tell_apart(self, twin: Row) -> int:
        """How many matching cases make a twin, by how few cases new behaviour has shown on so far.

        One more row is imagined, which is new on as many cases as the twin has distinct scores. That keeps a task
        of passes and failures, where a gain may show on one case alone, from being judged on a handful.
        """
        novelties = (*(row.novelty for row in self.rows if row.novelty), len(set(twin.values)))
        return _draws_to_notice(len(twin.values), novelties)


@lru_cache(maxsize=32)
def _draws_to_notice(size: int, novelties: tuple[int, ...]) -> int:
    differing = [math.ceil(novelty * share) for novelty in novelties for share in SUBTLETY]
    unnoticed = [1 / len(differing)] * len(differing)
    for drawn in range(size):
        if math.fsum(unnoticed) <= TWIN:
            return drawn
        unnoticed = [
            chance * max(0, 1 - count / (size - drawn)) for chance, count in zip(unnoticed, differing, strict=True)
        ]
    return size


def _leader(rows: list[Row]) -> Row:
    return max(rows, key=lambda row: row.merit)


@lru_cache(maxsize=4)
def _bundles(cases: int, seed: int) -> tuple[tuple[int, ...], ...]:
    """Shuffled, so that nothing depends on the order in which a task lists its cases."""
    shuffled, count = Random(f"{seed} cases").sample(range(cases), cases), min(cases, MAX_BUNDLES)
    return tuple(tuple(shuffled[start::count]) for start in range(count))


def _bundled(run: State, result: ev.EvaluationFinished) -> dict[int, float]:
    """The scores of the bundles whose cases have all run."""
    seen, bundles = cases_seen(run, result), _bundles(run.task.cases, run.settings.seed)
    if len(bundles) == run.task.cases:
        return {index: bounded(seen[case]) for index, (case,) in enumerate(bundles) if case in seen}
    share = len(bundles) / run.task.cases
    whole = ((index, bundle) for index, bundle in enumerate(bundles) if all(case in seen for case in bundle))
    return {index: share * math.fsum(bounded(seen[case]) for case in bundle) for index, bundle in whole}

"""Forecasting a candidate's score from an early stage, by whichever of its signals has told the most."""

import msgspec

from ....eventlog import events as ev
from ...state.state import Candidate, State
from .prediction import Line, Prediction, fit_line

WINDOW = 32
SCORE = ""
"""The name, among the metrics, of the stage's own score."""
HANDICAP = 1.5
"""Among many metrics one fits by chance, so a metric must leave this much less scatter than the score."""


class Reading(msgspec.Struct, frozen=True):
    merit: float
    signals: dict[str, float]


class Signals(msgspec.Struct):
    readings: dict[int, list[Reading]] = {}
    """By stage, of candidates that went on to a full evaluation."""

    def learn(self, run: State, candidate: Candidate, results: list[ev.EvaluationFinished]) -> None:
        for result in results:
            if candidate.score is not None:
                readings = self.readings.setdefault(result.stage, [])
                readings.append(Reading(run.merit(candidate.score), _signals(result)))
                if len(readings) > WINDOW:
                    readings.remove(next(each for each in readings if each is not _leader(readings)))

    def count(self, stage: int) -> int:
        return len(self.readings.get(stage, ()))

    def assess(self, result: ev.EvaluationFinished, bar: float) -> Prediction:
        """The forecast starts from the best candidate, so a stage that tells nothing stops nothing."""
        readings, signals = self.readings.get(result.stage, []), _signals(result)
        lines: dict[str, Line] = {}
        for name in sorted(signals):
            points = [(each.signals[name], each.merit) for each in readings if name in each.signals]
            if len(points) == len(readings) and (line := fit_line(points)):
                lines[name] = line
        if not lines:
            return Prediction(0.0, f"stage {result.stage} has told nothing so far")
        name = min(lines, key=lambda name: lines[name].scatter * (1 if name == SCORE else HANDICAP))
        line, leader = lines[name], _leader(readings)
        step = signals[name] - leader.signals[name]
        evidence = f"by {f'the metric {name}' if name else 'the score'} of stage {result.stage}"
        return Prediction.of(leader.merit - bar + line.slope * step, line.error(step), line.freedom, evidence)


def _signals(result: ev.EvaluationFinished) -> dict[str, float]:
    return result.metrics | {SCORE: result.score or 0.0}


def _leader(readings: list[Reading]) -> Reading:
    return max(readings, key=lambda each: each.merit)

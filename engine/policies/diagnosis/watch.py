"""Provisional diagnoses while a run goes on."""

from random import Random
from typing import ClassVar

import msgspec

from ....analysis.forecast import Forecast, forecast
from ....analysis.judgement import Judge
from ....analysis.reading import NO_SIGNAL, Progress, interpret
from ....analysis.similarity import COMPARED, variety
from ....eventlog import events as ev
from ....eventlog.events.diagnoses import Diagnosed, ProbeFinished, Regime
from ...registry import TUNE
from ...state.state import INITIAL, Candidate, State
from ..policy import Policy

REST = 0.2
"""The share by which a run must grow before its diagnosis changes again, so that a long run records few."""


class Watch(Policy):
    name: ClassVar[str] = "diagnosis"
    observes: ClassVar = (Diagnosed, ProbeFinished, ev.GeneCompared, ev.BestChanged)
    progress: Progress = msgspec.field(default_factory=Progress)
    leader: int | None = None
    """The best candidate that it has been told of."""
    tied: list[ev.TextId] = []
    reading: str = "early"
    read_at: int = 0
    regime: Regime | None = None
    """The latest that was recorded."""
    provisional: bool = True
    trial: bool = False
    """The run is the trial of a gene, which is no search."""

    @property
    def forecast(self) -> Forecast | None:
        """The chance of a further gain, for the screens."""
        return None if self.trial else forecast(self.progress)

    def act(self, run: State, rng: Random) -> Diagnosed | None:
        progress = self.progress
        reading = progress.read()
        urgent = reading == "saturated" or (self.reading in NO_SIGNAL and reading not in NO_SIGNAL)
        resting = progress.proposed < self.read_at * (1 + REST) and not urgent
        if reading in (self.reading, "early") or resting or self.trial:
            return None
        tied = variety((run.texts[code] for code in self.tied if reading == "flat"), run.task.language)
        regime, summary = interpret(progress, reading, tied)
        records, gain = progress.late()
        evidence = {
            "best_score": run.best_score,
            "scored": progress.scored,
            "failed": progress.failed,
            "repeated": progress.repeated,
            "since_best": progress.idle,
            "late_bests": records,
            "late_gain": gain,
        }
        if reading == "flat":
            evidence |= {"tied": progress.tied, **msgspec.structs.asdict(tied)}
        return Diagnosed(regime, reading, summary, progress.proposed, evidence)

    def settled(self, run: State, candidate: Candidate) -> None:
        progress, maximum = self.progress, run.task.max_score
        merit = None if candidate.score is None else run.merit(candidate.score)
        progress.maximum = None if maximum is None else run.merit(maximum)
        commonest = progress.commonest
        if progress.first is None or progress.judge.min_gain != run.settings.min_gain:
            progress.judge = Judge(min_gain=run.settings.min_gain, start=run.judge.start)
        best, free = progress.best, candidate.operator == INITIAL or candidate.model == TUNE
        progress.add(candidate.status, merit, candidate.spread, free, eligible=not candidate.passed_over)
        if progress.best != best or candidate.id == run.best_id:
            self.leader = candidate.id
        if progress.commonest != commonest:
            self.tied = []
        if not free and progress.ties(merit, progress.commonest) and candidate.code:
            self.tied = [*self.tied[1 - COMPARED :], candidate.code]

    def observe(self, run: State, event: ev.Event) -> None:
        if isinstance(event, Diagnosed):
            self.reading, self.read_at = event.reading, event.candidates
            self.regime, self.provisional = event.regime, True
        elif isinstance(event, ProbeFinished):
            self.regime, self.provisional = event.regime, event.provisional
        elif isinstance(event, ev.GeneCompared):
            self.trial, self.regime = True, None
        elif isinstance(event, ev.BestChanged) and event.candidate != self.leader:
            self.leader, merit = event.candidate, event.score and run.merit(event.score)
            progress = self.progress
            while progress.judge.improves(progress.best, merit) and len(progress.records) > bool(run.best):
                progress.withdraw()

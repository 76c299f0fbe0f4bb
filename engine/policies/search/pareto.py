"""Pareto search: breed from the candidates that are best at something, be it a case or a trade-off of objectives."""

from random import Random
from typing import ClassVar

from ....analysis.judgement import Judge
from ....analysis.pareto import Point, admit, crowding
from ....eventlog import events as ev
from ...settings import Share
from ...state.objectives import objectives_of, point
from ...state.state import Candidate, State
from ..policy import Options
from .method import SearchMethod, fresh_start

MAX_TIES = 8
"""Leaders that are kept for one case, the latest ones. Where cases pass or fail, nearly all candidates tie."""


class ParetoOptions(Options, frozen=True):
    crossover: Share = 0.15
    """The chance of merging two leaders."""


class Pareto(SearchMethod):
    name: ClassVar[str] = "pareto"
    observes: ClassVar = (ev.EvaluationFinished, ev.SettingsChanged)
    options: ParetoOptions = ParetoOptions()
    front: dict[int, Point] = {}
    records: dict[int, float] = {}
    leaders: dict[int, list[int]] = {}
    """By case: the best merit on it, and who has that."""
    cases: dict[int, tuple[float | None, ...]] = {}
    """Of the candidates that await their verdicts."""

    def notes(self, run: State) -> list[str]:
        lacks_axes = not run.settings.objectives and run.task.cases < 2
        return ["pareto: with no cases and no --objective, it always builds on the best program."] * lacks_axes

    def choose(self, run: State, rng: Random) -> ev.Choice:
        if run.best is None:
            return fresh_start(run)
        weights = self.weights(run) or {run.best.id: 1.0}
        (parent,) = rng.choices(list(weights), list(weights.values()))
        others = {each: weight for each, weight in weights.items() if each != parent and weight}
        reason = self.reason(run, parent)
        if others and rng.random() < self.options.crossover:
            (mate,) = rng.choices(list(others), list(others.values()))
            return ev.Choice(
                operator="crossover", parents=(parent, mate), reason=f"{reason}, merged with another leader"
            )
        context = tuple(rng.choices(list(others), list(others.values()))) if others else ()
        return ev.Choice(operator="improve", parents=(parent,), context=context, reason=reason)

    def weights(self, run: State) -> dict[int, float]:
        """The cases and the front get equal shares: by the cases led, and by the room around a member."""
        weights: dict[int, float] = {}
        room = crowding(self.front) if run.settings.objectives else {}
        for share in (self.cases_led(run), room if any(room.values()) else dict.fromkeys(room, 1.0)):
            total = sum(share.values())
            weights |= {each: weights.get(each, 0.0) + weight / total for each, weight in share.items()}
        return weights

    def cases_led(self, run: State) -> dict[int, int]:
        """As GEPA does, a leader is dropped if others lead all its cases too, the lowest score first."""
        led: dict[int, list[int]] = {}
        for case, leaders in self.leaders.items():
            for each in leaders:
                led.setdefault(each, []).append(case)
        left = {case: len(leaders) for case, leaders in self.leaders.items()}
        for each in sorted(led, key=run.rank):
            if all(left[case] > 1 for case in led[each]):
                for case in led.pop(each):
                    left[case] -= 1
        return {each: len(cases) for each, cases in led.items()}

    def reason(self, run: State, parent: int) -> str:
        if count := sum(parent in leaders for leaders in self.leaders.values()):
            return f"it leads on {count} of {run.task.cases} cases"
        names = " and ".join(each.metric for each in objectives_of(run))
        return f"it is on the front of the score and {names}" if names else "the best program"

    def observe(self, run: State, event: ev.Event) -> None:
        if isinstance(event, ev.SettingsChanged):
            self.front = {}
            for each in sorted(run.ranking):
                self._place(run, run.candidates[each])
        elif isinstance(event, ev.EvaluationFinished) and event.kind == "full" and event.candidate in run.work:
            self.cases[event.candidate] = event.cases

    def settled(self, run: State, candidate: Candidate) -> None:
        scores = self.cases.pop(candidate.id, ())
        if candidate.score is None:
            return
        self._place(run, candidate)
        judge = Judge()
        for case, merit in ((case, run.merit(score)) for case, score in enumerate(scores) if score is not None):
            if judge.improves(merit, self.records.get(case)):
                self.records[case], self.leaders[case] = merit, [candidate.id]
            elif judge.ties(merit, self.records[case]):
                self.leaders[case] = [*self.leaders[case][1 - MAX_TIES :], candidate.id]

    def _place(self, run: State, candidate: Candidate) -> None:
        if found := point(run, candidate):
            admit(self.front, candidate.id, found)

"""The analyze operator: a model sums up how a candidate fared, for the memory of later prompts."""

from random import Random
from typing import ClassVar

from ....eventlog.events import CallRequested
from ...prompts import sections
from ...prompts.calls import Ask, has_slot
from ...prompts.operators import DETAIL, about_task, first_to_fit
from ...prompts.templates import render
from ...registry import reads_prompts
from ...state.state import ANALYZE, Candidate, State
from ..policy import Policy

MAX_WAITING = 16
"""Memory favours recent candidates, so older ones that are still waiting are not worth a call."""


class Analyst(Policy):
    name: ClassVar[str] = "analyze"
    waiting: list[int] = []

    def notes(self, run: State) -> list[str]:
        return [] if run.settings.prompted else ["analyze is off: only a language model would read it."]

    def busy(self, run: State) -> bool:
        """Several analyses may be in flight, or they would fall behind."""
        return not has_slot(run)

    def act(self, run: State, rng: Random) -> Ask | None:
        model = run.settings.guide_model
        if model is None or not run.settings.prompted:
            return None
        asked = {call.candidate for call in run.flight.calls.values() if call.purpose == ANALYZE}
        due = next((each for each in self.waiting if each not in asked), None)
        return None if due is None else _question(run, run.candidates[due], model)

    def settled(self, run: State, candidate: Candidate) -> None:
        has_run = candidate.score is not None or candidate.buggy
        if has_run and (candidate.model is None or reads_prompts(candidate.model)) and candidate.analysis is None:
            self.waiting = [*self.waiting, candidate.id][-max(MAX_WAITING, 2 * run.settings.call_slots) :]

    def answered(self, run: State, call: CallRequested, reply: str) -> None:
        self.waiting = [each for each in self.waiting if each != call.candidate]


def _question(run: State, candidate: Candidate, model: str) -> Ask:
    system = about_task(run, "analyze-system")
    prompts = (render(run, "analyze", program=sections.program(run, "The program", candidate, each)) for each in DETAIL)
    return Ask(ANALYZE, model, system, first_to_fit(run, model, system, prompts), candidate.id)

"""Asking the guide model for advice: what it may see, how often it is asked again, and how much it may cost."""

from collections.abc import Iterable

import msgspec

from ....eventlog import events as ev
from ...prompts.calls import Ask, Pieces
from ...prompts.operators import about_task, first_to_fit
from ...prompts.sections import fence_for
from ...state.state import Candidate, State

TRIES = 3
"""Answers that one question may take."""
_OPEN_FORMATS = ("openevolve", "skydiscover")
"""Their evaluator loads the candidate, which can therefore read it. Shinka's computes private metrics."""


class GuideUsage(msgspec.Struct):
    """A method's calls to the guide. A round is one question, with its retries and the use of its answer."""

    tries: int = 0
    fault: str = ""
    """What was wrong with the last answer."""
    failed_rounds: int = 0
    """Rounds since one last paid off."""
    since_round: int = 0
    calls: int = 0
    dollars: float = 0.0
    last_call: int | None = None
    candidates: int = 0
    candidate_dollars: float = 0.0

    def within(self, share: float) -> bool:
        """Whether guidance has taken no more than its share of the calls, and of the dollars if candidates cost any."""
        if self.calls > share * (self.calls + self.candidates):
            return False
        return not self.candidate_dollars or self.dollars <= share * (self.dollars + self.candidate_dollars)

    def cooled_down(self, window: int, least: int = 0) -> bool:
        """Each failed round delays the next by another half window, so that a long stall gets cheaper."""
        return self.since_round >= least + window * self.failed_rounds / 2

    @property
    def exhausted(self) -> bool:
        return self.tries >= TRIES

    def complaint(self) -> str:
        return f"\n\nYour last answer could not be used. {self.fault}" if self.fault else ""

    def reject(self, fault: str) -> None:
        self.tries, self.fault = self.tries + 1, fault

    def end_round(self, paid_off: bool = False) -> None:
        self.tries, self.fault, self.since_round = 0, "", 0
        self.failed_rounds = 0 if paid_off else self.failed_rounds + 1

    def answered(self, call: ev.CallRequested) -> None:
        self.calls, self.last_call = self.calls + 1, call.call

    def observe(self, event: ev.Event) -> None:
        if isinstance(event, ev.CallAnswered) and event.call == self.last_call:
            self.dollars += event.cost or 0.0

    def settled(self, candidate: Candidate) -> None:
        self.candidates += 1
        self.since_round += 1
        self.candidate_dollars += candidate.cost


def ask_guide(run: State, purpose: str, fullest_first: Iterable[Pieces], model: str | None = None) -> Ask:
    model, system = model or run.settings.guide_model, about_task(run, "guide-system")
    assert model
    return Ask(purpose, model, system, first_to_fit(run, model, system, fullest_first))


def evaluator_source(run: State) -> Pieces:
    """The evaluator's source, only where candidates can read it too: advice ends up in their prompts."""
    task = run.task
    source = task.files.get(task.spec.get("settings", {}).get("evaluator")) if task.format in _OPEN_FORMATS else None
    fence = fence_for(run.texts[source], 4)
    return [f"## How programs are scored\n\n{fence}python\n", ev.Quote(source), f"\n{fence}\n\n"] if source else []

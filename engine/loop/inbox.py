"""Serving `ask` and `tell`."""

from collections.abc import Callable

from ...eventlog import events as ev
from ..prompts.calls import text_of
from ..prompts.operators import prompt_for
from ..registry import ON_DEMAND
from ..state import limits
from ..state.state import TOLD, State, Work
from ..state.steps.outside import is_open

WAITING = ev.RunFinished("waiting", "Candidates come through `evolog ask` and `evolog tell`.")


def admit_idea(run: State) -> ev.CandidateChosen | None:
    """The user's own idea becomes a candidate, with the parent that it was fitted to."""
    for place, told in run.inbox.ideas.items() if run.candidates or not run.task.initial else ():
        operator, parents = ("draft", ()) if told.parent is None else ("improve", (told.parent,))
        choice = ev.Choice(operator=operator, parents=parents, reason="the user's own idea", tags={TOLD: place})
        return ev.CandidateChosen(len(run.candidates), TOLD, ON_DEMAND, choice)
    return None


def told_work(run: State) -> list[Work]:
    """With the initial program, if that has yet to be scored."""
    return [work for work in run.work.values() if work.told or run.candidates[work.candidate] is run.initial]


def answer_ask(run: State, propose: Callable[[], ev.CandidateChosen | None]) -> ev.Event | None:
    """Where no new candidate can be chosen, an unanswered one is offered again, so that no asker holds up the rest."""
    if not run.inbox.asks:
        return None
    unanswered = _unanswered(run)
    if new := [work for work in unanswered if not work.offered]:
        return _offer(run, new[0])
    if not limits.spent(run) and (chosen := propose()):
        return chosen
    return _offer(run, unanswered[0]) if unanswered else None


def waits(run: State) -> bool:
    """Whether an engine with nothing to do leaves the search open."""
    return run.settings.on_demand and (bool(_unanswered(run)) or not (limits.spent(run) or run.inbox.asks))


def _unanswered(run: State) -> list[Work]:
    """None, once `max_evals` has no evaluation left for an answer."""
    return [work for number, work in run.work.items() if is_open(run, number) and limits.evaluations_left(run) > 0]


def _offer(run: State, work: Work) -> ev.PromptOffered:
    assert work.chosen
    ask = prompt_for(run, work.chosen, ON_DEMAND)
    prompt = f"{text_of(run, ask.system)}\n\n{text_of(run, ask.user)}"
    return ev.PromptOffered(run.inbox.asks[0], work.candidate, run.texts.put(prompt))

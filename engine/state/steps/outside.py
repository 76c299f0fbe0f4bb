"""What `ask` and `tell` bring."""

from ....eventlog import events as ev
from ...registry import ON_DEMAND
from ..state import State
from .registry import step


@step
def _prompt_wanted(run: State, event: ev.PromptWanted) -> None:
    run.inbox.asks.append(run.events)


@step
def _prompt_offered(run: State, event: ev.PromptOffered) -> None:
    run.inbox.asks.remove(event.wanted)
    # To the back, so that unanswered ones are offered again in turn.
    run.work[event.candidate] = work = run.work.pop(event.candidate)
    work.offered = True


@step
def _program_told(run: State, event: ev.ProgramTold) -> None:
    if event.candidate is not None and is_open(run, event.candidate):
        run.work[event.candidate].told = event
    else:
        run.inbox.ideas[run.events] = event


def is_open(run: State, candidate: int) -> bool:
    """Whether it waits to be told."""
    work = run.work.get(candidate)
    return (
        work is not None
        and work.told is None
        and run.candidates[candidate].model == ON_DEMAND
        and not run.candidates[candidate].code
    )

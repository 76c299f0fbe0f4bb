"""Which parts of a prompt are worth writing to a provider's cache."""

from ...eventlog.events import CandidateChosen
from ..registry import reads_prompts
from ..state.state import State

LIFETIME = 300
"""Seconds. It is the shortest of any provider's."""
BREAK_EVEN = 0.25
"""A write costs a quarter more and a read nine tenths less, so about one write in four must be read."""
WINDOW = 20


def cache_lasts(run: State) -> bool:
    """Whether calls follow each other closely enough for one to read what the last wrote."""
    return run.elapsed <= LIFETIME * (run.usage.calls + len(run.flight.calls) + 1)


def parent_recurs(run: State, chosen: CandidateChosen) -> bool:
    """Whether the prompt's first program is in the cache already, or is likely to be sent again."""
    choice, latest = chosen.choice, run.candidates[max(0, chosen.candidate - WINDOW) : chosen.candidate]
    parents = [each.parent for each in latest if reads_prompts(each.model)]
    if run.settings.proposals > 1 or (choice.parents[0] if choice.parents else None) in parents:
        return True
    repeats = len(parents) - len(set(parents))
    return choice.operator != "debug" and repeats + 1 >= BREAK_EVEN * (len(parents) + 1)

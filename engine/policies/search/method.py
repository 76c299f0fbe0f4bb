"""What a search method is."""

from random import Random
from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from ....eventlog.events import Choice
from ...state.state import Candidate, State
from ..policy import Policy

Amount = Annotated[int, Meta(ge=0)]
"""A count that may be 0."""


class SearchMethod(Policy):
    cued: ClassVar[bool] = False
    """Whether its prompts carry the complexity cue unless the user says otherwise."""
    remembers: ClassVar[bool] = True
    """False keeps earlier attempts and the complexity cue out of its prompts, whatever the settings."""

    def choose(self, run: State, rng: Random) -> Choice | None:
        """Name the next candidate's operator, parents and context. None waits for work in flight."""
        raise NotImplementedError


def is_gain(run: State, candidate: Candidate, score: float | None) -> bool:
    """Whether a candidate improves on a score by the run's judgement, and on fresh measurements if it had any."""
    return not candidate.passed_over and run.improves(candidate.score, score)


def retry_of(choice: Choice, failed: Candidate, tries: int) -> Choice | None:
    """The same choice once more, if its candidate failed and it has tries left."""
    number = int(choice.tags.get("try", 1)) + 1
    if failed.status in ("scored", "discarded") or number > tries:
        return None
    reason = f"try {number} of {tries}, as candidate {failed.id} was {failed.status}"
    return replace(choice, reason=reason, tags=choice.tags | {"try": number})


def fresh_start(run: State) -> Choice:
    """What to try while nothing has a score."""
    if run.initial is None:
        return Choice(operator="draft", reason="nothing has a score yet")
    operator = "debug" if run.initial.buggy and run.settings.prompted else "improve"
    return Choice(operator=operator, parents=(run.initial.id,), reason="nothing has a score yet")

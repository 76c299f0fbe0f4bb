"""Independent sampling: the baseline that a search must beat to be worth its name."""

from random import Random
from typing import ClassVar

from ....eventlog.events import Choice
from ...state.state import State
from .method import SearchMethod


class Independent(SearchMethod):
    name: ClassVar[str] = "independent"
    remembers: ClassVar[bool] = False

    def choose(self, run: State, rng: Random) -> Choice:
        reason = "an independent sample, which sees no other candidate"
        if run.initial is None:
            return Choice(operator="draft", reason=reason)
        return Choice(operator="improve", parents=(run.initial.id,), reason=reason)

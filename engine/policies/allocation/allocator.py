"""What an allocator is, and the simplest one."""

from random import Random
from typing import ClassVar

from ....eventlog.events import Allocated
from ...prompts.calls import Ask
from ...state.state import State, Work
from ..policy import Policy


class Allocator(Policy):
    def allocate(self, run: State, work: Work, rng: Random) -> Allocated | Ask | None:
        """How much evaluation a written candidate gets next, given `work.results`. None waits for a reply."""
        raise NotImplementedError


class Full(Allocator):
    name: ClassVar[str] = "full"

    def allocate(self, run: State, work: Work, rng: Random) -> Allocated:
        return in_full(work, "every candidate is evaluated in full")


def in_full(work: Work, reason: str, grounds: str = "incumbent") -> Allocated:
    return Allocated(work.candidate, "continue" if work.results else "full", reason, grounds)

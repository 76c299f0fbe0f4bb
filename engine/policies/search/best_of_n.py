"""Best-of-N: make N children of the best program, then look again at which is best."""

from random import Random
from typing import ClassVar

from msgspec.structs import replace

from ....eventlog.events import Choice
from ...settings import Count
from ...state.state import Candidate, State
from ..policy import Options
from .method import Amount, SearchMethod, fresh_start, retry_of

RECENT = 100
"""How far back the attempts in a prompt may lie."""


class BestOfNOptions(Options, frozen=True):
    n: Count = 5
    """Iterations on one parent before the best is chosen again."""
    context: Amount = 4
    """Other good programs in each prompt."""
    attempts: Count = 3
    """Recent attempts in each prompt."""
    tries: Count = 3
    """Candidates that one iteration may take, each shown the failures before it."""
    top_k: bool = False
    """Top-K: every parent is the best program, and the context is those that rank next."""


class BestOfN(SearchMethod):
    name: ClassVar[str] = "best-of-n"
    options: BestOfNOptions = BestOfNOptions()
    parent: int | None = None
    uses: int = 0
    open: dict[int, Choice] = {}
    retries: list[Choice] = []
    recent: list[int] = []

    def choose(self, run: State, rng: Random) -> Choice:
        if self.retries:
            return self.retries[0]
        options = self.options
        recent = [each for each in self.recent if each >= len(run.candidates) - RECENT]
        if run.best is None:
            return replace(fresh_start(run), memory=tuple(recent))
        if options.top_k:
            parent, *others = (each.id for each in run.top(options.context + 1))
            reason = "the best program, beside those that rank next"
            return Choice(
                operator="improve", parents=(parent,), context=tuple(others), memory=tuple(recent), reason=reason
            )
        parent, use = run.best.id, 1
        if self.parent is not None and self.uses < options.n:
            parent, use = self.parent, self.uses + 1
        pool = [each.id for each in run.top(max(2 * options.context, 10)) if each.id != parent]
        return Choice(
            operator="improve",
            parents=(parent,),
            context=tuple(rng.sample(pool, min(options.context, len(pool)))),
            memory=tuple(recent),
            reason=f"iteration {use} of {options.n} on the best program" + " at the last selection" * (use > 1),
            tags={"use": use},
        )

    def chosen(self, run: State, candidate: Candidate, choice: Choice) -> None:
        if candidate.method != self.name:
            return
        self.open[candidate.id] = choice
        if "try" in choice.tags:
            del self.retries[:1]
        elif "use" in choice.tags:
            self.parent, self.uses = candidate.parent, int(choice.tags["use"])

    def settled(self, run: State, candidate: Candidate) -> None:
        if candidate is not run.initial:
            self.recent = [*self.recent, candidate.id][-self.options.attempts :]
        choice = self.open.pop(candidate.id, None)
        if choice and (retry := retry_of(choice, candidate, self.options.tries)):
            # A prompt that led to a copy would lead to another, so the attempts that it listed are left out.
            memory = (*(() if candidate.status == "duplicate" else choice.memory), candidate.id)
            self.retries.append(replace(retry, memory=memory, cue="", tags={"try": retry.tags["try"]}))

"""What greedy, MCTS and evolution do about a failure: debug it, or ask again for a program."""

from typing import ClassVar

from ....eventlog.events import Choice
from ...registry import reads_prompts
from ...settings import Count
from ...state.state import INITIAL, Candidate, State
from ..policy import Options
from .method import Amount, SearchMethod, retry_of

MAX_WAITING = 100


class RepairOptions(Options, frozen=True):
    debug_depth: Amount = 20
    """Debug steps that may follow one bug."""
    tries: Count = 3
    """Replies that one step may take to bring a new program."""


class RepairingMethod(SearchMethod):
    """A choice and the repairs that follow from it make one attempt. They all bear the first one's tags."""

    cued: ClassVar[bool] = True
    options: RepairOptions = RepairOptions()
    repairs: dict[int, Choice] = {}
    """What is due, by the candidate that failed."""

    def notes(self, run: State) -> list[str]:
        note = f"{self.name}: draft and debug are off, as they need a language model."
        return [] if run.settings.prompted else [note]

    def ended(self, run: State, candidate: Candidate) -> None:
        """An attempt is over, and this is its last candidate."""

    def gives_up(self, run: State, bug: Candidate) -> bool:
        return int(bug.tags.get("debug", 0)) >= self.options.debug_depth

    def next_repair(self, run: State) -> Choice | None:
        return next(iter(self.repairs.values()), None) if run.settings.prompted else None

    def chosen(self, run: State, candidate: Candidate, choice: Choice) -> None:
        self._forget_cause(candidate)

    def settled(self, run: State, candidate: Candidate) -> None:
        self._forget_cause(candidate)
        if (repair := self._repair(run, candidate)) is None:
            self.ended(run, candidate)
            return
        self.repairs[candidate.id] = repair
        if len(self.repairs) > max(MAX_WAITING, run.settings.call_slots + run.settings.workers):
            del self.repairs[next(iter(self.repairs))]

    def _forget_cause(self, candidate: Candidate) -> None:
        if isinstance(cause := candidate.tags.get("after"), int):
            self.repairs.pop(cause, None)

    def _repair(self, run: State, failed: Candidate) -> Choice | None:
        """A broken mutation is not worth a model's call, and another method's failures are not ours to fix."""
        if failed.method not in (self.name, INITIAL) or not reads_prompts(failed.model) or not run.settings.prompted:
            return None
        tags = failed.tags | {"after": failed.id}
        if failed.buggy and not self.gives_up(run, failed):
            step = int(tags.get("debug", 0)) + 1
            reason = f"debug step {step} of {self.options.debug_depth}, as candidate {failed.id} was {failed.status}"
            return Choice(operator="debug", parents=(failed.id,), reason=reason, tags=tags | {"debug": step, "try": 1})
        parents = [run.candidates[each] for each in failed.parents]  # A re-check may have changed their verdicts.
        standing = all(each.buggy if failed.operator == "debug" else each.score is not None for each in parents)
        again = Choice(operator=failed.operator, parents=failed.parents, reason="", tags=tags)
        return retry_of(again, failed, self.options.tries) if standing and not failed.buggy else None

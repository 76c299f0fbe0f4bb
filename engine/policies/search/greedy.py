"""Greedy: a few drafts, then fix what is broken and improve what is best."""

from random import Random
from typing import ClassVar

from ....eventlog.events import Choice
from ...settings import Share
from ...state.state import Candidate, State
from .method import Amount, fresh_start
from .repairs import RepairingMethod, RepairOptions


class GreedyOptions(RepairOptions, frozen=True):
    drafts: Amount = 5
    """Drafts before it starts to improve."""
    debug: Share = 1.0
    """The chance that a step goes to a buggy leaf, if there is one."""


class Greedy(RepairingMethod):
    name: ClassVar[str] = "greedy"
    options: GreedyOptions = GreedyOptions()
    drafts: int = 0
    """Those that have a verdict."""

    def choose(self, run: State, rng: Random) -> Choice:
        if run.settings.prompted and (choice := self._draft_or_debug(run, rng)):
            return choice
        if run.best:
            return Choice(operator="improve", parents=(run.best.id,), reason="the best program")
        return fresh_start(run)

    def _draft_or_debug(self, run: State, rng: Random) -> Choice | None:
        bugs = []
        for repair in self.repairs.values():
            if repair.tags["try"] != 1:
                return repair
            bugs.append(repair)
        drafts = self.drafts + sum(_is_new_draft(run.candidates[each]) for each in run.work)
        if drafts < self.options.drafts:
            return Choice(operator="draft", reason=f"draft {drafts + 1} of {self.options.drafts}")
        if bugs and rng.random() < self.options.debug:
            return rng.choice(bugs)
        return None if run.best else Choice(operator="draft", reason="nothing has a score yet")

    def settled(self, run: State, candidate: Candidate) -> None:
        super().settled(run, candidate)
        self.drafts += _is_new_draft(candidate)


def _is_new_draft(candidate: Candidate) -> bool:
    return candidate.operator == "draft" and "after" not in candidate.tags

"""`--planner`: a strong model describes approaches, at the start and in stalls, and the run's models write them."""

import re
from collections.abc import Iterator
from random import Random
from typing import ClassVar

import msgspec

from ....eventlog import events as ev
from ....words import printable
from ...prompts import sections
from ...prompts.calls import Ask, Pieces, text_of
from ...prompts.operators import DETAIL
from ...prompts.templates import render
from ...settings import Count
from ...state.state import Candidate, State
from ..policy import Contributor, Options
from ..routing.router import TACTIC
from .guide import ask_guide

HISTORY_SIZE = 30
MAX_IDEA_LENGTH = 2000
_ITEM_STARTS = [
    re.compile(pattern, re.M | re.I)
    for pattern in (r"^(?:#+ *\**|\*\*)(?:[a-z]+ )?\d+[.):]*", r"^(?:[a-z]+ \d+[.):]|\d+[.)])\s", r"^[-*] ")
]


class PlannerOptions(Options, frozen=True):
    ideas: Count = 3
    """Approaches that it is asked for at a time."""
    after: Count = 10
    """Candidates without a gain before it is asked again. Each round that gains nothing adds as many."""


class Idea(msgspec.Struct):
    number: int
    text: str
    candidate: int | None = None
    """The latest that carried it out."""


class Planner(Contributor):
    name: ClassVar[str] = "planner"
    options: PlannerOptions = PlannerOptions()
    ideas: list[Idea] = []
    answer: list[str] | None = None
    """Until it is recorded as a change."""
    rounds: int = 0
    failed_rounds: int = 0
    """Since one of its candidates became the best."""
    since: int = 0
    """Paid candidates since its last."""

    def notes(self, run: State) -> list[str]:
        return ["The planner is off, as its ideas need a --model to carry them out."] * (not run.settings.prompted)

    def blocks(self, run: State) -> bool:
        """A cheap model could spend a small budget before a slow planner has answered once."""
        return not self.rounds and run.awaits(self.name)

    def act(self, run: State, rng: Random) -> ev.Event | Ask | None:
        if self.answer is not None:
            listed = "; ".join(f"({number}) {sections.clip(each, 200)}" for number, each in enumerate(self.answer, 1))
            reason = f"The planner suggests: {listed}" if listed else "The planner's answer held no approach."
            return ev.PolicyChanged(self.name, "ideas", reason, {"ideas": self.answer})
        model, wait = run.settings.planner, self.options.after * max(1, self.failed_rounds)
        if not model or not run.settings.prompted or (self.rounds and min(run.stall, self.since) < wait):
            return None
        return ask_guide(run, "plan", self._prompts(run), model)

    def suggest(self, run: State) -> ev.Choice | None:
        """Each idea gets one candidate, and one debug step if that fails."""
        for idea in self.ideas if run.settings.prompted else ():
            tags: ev.Tags = {TACTIC: idea.number}
            if idea.candidate is None:
                return ev.Choice(
                    operator="improve" if run.best else "draft",
                    parents=(run.best.id,) if run.best else (),
                    cue=text_of(run, render(run, "planner-idea", idea=idea.text)),
                    reason=f"the planner's idea {idea.number}",
                    tags=tags,
                )
            if (tried := run.candidates[idea.candidate]).buggy and tried.operator != "debug":
                reason = f"the planner's idea {idea.number}, as candidate {tried.id} was {tried.status}"
                return ev.Choice(operator="debug", parents=(tried.id,), reason=reason, tags=tags)
        return None

    def _prompts(self, run: State) -> Iterator[Pieces]:
        shown = run.best or run.initial
        for detail, count in zip(DETAIL, (HISTORY_SIZE, 10, 3), strict=True):
            best = sections.program(run, "Best program", shown, detail) if shown else []
            tried = "".join(
                f"- {sections.clip(idea.text, 300)} -> {sections.outcome(run, run.candidates[idea.candidate])}\n"
                for idea in self.ideas[-count:]
                if idea.candidate is not None
            )
            past = tried and f"## Approaches tried so far\n\n{tried}\n"
            yield render(run, "planner", best=best, past=past, count=str(self.options.ideas))

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        self.answer = read_ideas(reply)[: self.options.ideas]

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        texts = msgspec.convert(change.detail.get("ideas"), list[str])
        first = self.ideas[-1].number + 1 if self.ideas else 1
        self.ideas = [*self.ideas[-HISTORY_SIZE:], *(Idea(number, text) for number, text in enumerate(texts, first))]
        self.answer, self.since = None, 0
        self.rounds += 1
        self.failed_rounds += 1

    def chosen(self, run: State, candidate: Candidate, choice: ev.Choice) -> None:
        for idea in self.ideas if candidate.method == self.name else ():
            if idea.number == choice.tags.get(TACTIC):
                idea.candidate = candidate.id

    def settled(self, run: State, candidate: Candidate) -> None:
        own = candidate.method == self.name
        self.since = 0 if own else self.since + run.is_paid(candidate)
        if own and candidate.id == run.best_id:
            self.failed_rounds = 0


def read_ideas(reply: str) -> list[str]:
    """The items of a list, however it is marked, or else the paragraphs."""
    lists = (pattern.split(reply)[1:] for pattern in _ITEM_STARTS)
    items = next(filter(None, lists), None) or re.split(r"\n\s*\n", reply)
    ideas = (printable(each.replace("**", ""), MAX_IDEA_LENGTH) for each in items)
    return list(dict.fromkeys(each for each in ideas if any(map(str.isalpha, each))))

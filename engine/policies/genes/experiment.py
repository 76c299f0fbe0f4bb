"""Rounds of candidates that share a parent, a model and a prompt, and differ only in their guidance."""

from random import Random

import msgspec
from msgspec.structs import replace

from ....eventlog import events as ev
from ...registry import reads_prompts
from ...state.state import GENE_TRIAL, Candidate, State
from ..routing.router import weighted_shares
from ..search.method import fresh_start
from .evidence import original, passed

WITH, WITHOUT = "gene", "none"
"""The arms that every experiment has. In the trial of a revision, the second carries its source."""


class Arm(msgspec.Struct, frozen=True):
    gene: str
    text: str = ""


class Experiment(msgspec.Struct):
    gene: str
    arms: dict[str, Arm]
    length: int
    """In rounds."""
    since: int
    """The first candidate that can be part of it."""
    from_start: bool = False
    """Whether every round starts from the initial program, and not from the best so far."""
    rounds: list[dict[str, int]] = []
    latest: ev.CandidateChosen | None = None
    waiting: list[int] = []
    results: dict[int, int | None] = {}

    @property
    def is_open(self) -> bool:
        """Whether it has candidates left to propose."""
        return len(self.rounds) < self.length or len(self.rounds[-1]) < len(self.arms)

    def next(self, run: State, rng: Random, most_waiting: int | None = None) -> ev.CandidateChosen | None:
        """Arms go in random order. No prompt lists earlier attempts, or one arm would learn from the other."""
        if self.latest and (lacking := [arm for arm in self.arms if arm not in self.rounds[-1]]):
            choice, model = self.latest.choice, self.latest.model
        elif len(self.rounds) < self.length and (most_waiting is None or len(self.waiting) < most_waiting):
            choice, model, lacking = self._opening(run), _model(run, rng), list(self.arms)
        else:
            return None
        arm = rng.choice(lacking)
        choice = replace(choice, tags={"guidance": arm})
        guidance = ev.Guidance(self.arms[arm].gene, run.texts.put_any(self.arms[arm].text))
        return ev.CandidateChosen(len(run.candidates), GENE_TRIAL, model, choice, guidance)

    def _opening(self, run: State) -> ev.Choice:
        reason = f"round {len(self.rounds) + 1} of up to {self.length} in the trial of {self.gene}"
        parent = run.initial if self.from_start else run.best
        if parent is None and self.from_start:
            return ev.Choice(operator="draft", reason=reason)
        if parent is None or parent.score is None:
            return replace(fresh_start(run), reason=reason)
        return ev.Choice(operator="improve", parents=(parent.id,), reason=reason)

    def chosen(self, event: ev.CandidateChosen) -> None:
        if not self.rounds or len(self.rounds[-1]) == len(self.arms):
            self.rounds.append({})
        self.rounds[-1][str(event.choice.tags.get("guidance"))] = event.candidate
        self.waiting.append(event.candidate)
        self.latest = event

    def settle(self, run: State) -> list[Candidate]:
        """The candidates whose results have come in. A duplicate waits for its original."""
        done = [each for number in self.waiting if original(run, each := run.candidates[number]).status != "pending"]
        for candidate in done:
            self.waiting.remove(candidate.id)
            self.results[candidate.id] = passed(run, candidate, self.since)
        return done

    def finished_rounds(self) -> list[dict[str, int]]:
        """Up to the first that is still open."""
        for count, arms in enumerate(self.rounds):
            if len(arms) < len(self.arms) or not all(each in self.results for each in arms.values()):
                return self.rounds[:count]
        return self.rounds

    def pairs(self, arm: str = WITH) -> list[ev.Pair]:
        """That arm against the control, in each finished round where a model wrote both."""
        sides = ((arms[arm], arms[WITHOUT]) for arms in self.finished_rounds() if {arm, WITHOUT} <= arms.keys())
        return [
            ev.Pair(treated, control, ours, theirs)
            for treated, control in sides
            if (ours := self.results[treated]) is not None and (theirs := self.results[control]) is not None
        ]


def _model(run: State, rng: Random) -> str:
    shares = {name: share for name, share in weighted_shares(run).items() if reads_prompts(name)}
    return rng.choices(list(shares), list(shares.values()) if any(shares.values()) else None)[0]

"""The allocator in which a model decides, keeps experiences and rewrites its own strategy (EvoAlloc)."""

from functools import partial
from random import Random
from typing import ClassVar

import msgspec

from ....eventlog import events as ev
from ...prompts.calls import Ask, text_of
from ...prompts.templates import render
from ...settings import Count, Share
from ...state.state import Candidate, State, Work
from ..policy import Action
from . import questions
from .allocator import in_full
from .experiences import Edit, Experience, Refused, edited, parse_edits
from .probes import Reference, fixed_probe
from .protocol import PROMOTED, STARTED, Revising, TrialOptions, Vote, VoteHistory, is_new_best
from .questions import CONSOLIDATE, DECIDE, DECIDE_AS_SHADOW, REFLECT, Case

REFUSED, UNUSABLE = "experience refused", "reflection unusable"
EDITED = {"ADD": "experience added", "UPDATE": "experience updated", "DELETE": "experience deleted"}
MAX_CASES = 40


class AgentOptions(TrialOptions, frozen=True):
    counterfactual: Share = 0.3
    share: Share = 0.125
    """The share of the cases in a partial evaluation, for a task that has no stages."""
    experiences_every: Count = 5
    """Full evaluations between updates of the experiences."""
    warm_up: Count = 10
    """Full evaluations after which warm-up ends, even if there has not been both a new best and another."""
    strategy: str = ""
    """The strategy to start from, in place of evolog's own."""


class Agent(Revising):
    name: ClassVar[str] = "agent"
    options: AgentOptions = AgentOptions()
    strategy: ev.TextId | None = None
    shadow: ev.TextId | None = None
    experiences: dict[str, Experience] = {}
    cases: list[Case] = []
    reference: Reference = msgspec.field(default_factory=Reference)
    answers: dict[int, dict[str, Vote]] = {}
    """For each candidate's next decision, by the question's purpose."""
    remarks: dict[int, list[str]] = {}
    """How each candidate in flight has been dealt with."""
    edits: list[Edit | None] = []
    """Proposed by the model, and not yet judged."""
    proposal: str | None = None
    """A strategy that the model has written, and whose trial has not yet begun."""
    consolidated: int = 0
    """The run's full evaluations at the last update of the experiences."""
    evaluated: int = 0
    new_bests: int = 0

    def notes(self, run: State) -> list[str]:
        if run.settings.guide_model:
            return []
        return ["`agent` needs a model, so every candidate is evaluated in full. Name one with --guide."]

    def warming_up(self, run: State) -> bool:
        return self.evaluated < self.options.warm_up and not 0 < self.new_bests < self.evaluated

    def allocate(self, run: State, work: Work, rng: Random) -> ev.Allocated | Ask | None:
        if run.settings.guide_model is None:
            return in_full(work, "there is no model to ask")
        probe = None if work.results else fixed_probe(run, work, self.options.share)
        review, answers = self.review(work), self.answers.get(work.candidate, {})
        asked = {call.purpose for call in run.flight.calls.values() if call.candidate == work.candidate}
        parties = {DECIDE: (review.incumbent, self.strategy)}
        if self.shadowed(work):
            parties[DECIDE_AS_SHADOW] = (review.shadow or VoteHistory(), self.shadow)
        votes = []
        for purpose, (history, strategy) in parties.items():
            if vote := history.final_vote() or answers.get(purpose):
                votes.append(vote)
            elif purpose not in asked:
                allowed, known = questions.choices(work, bool(probe)), partial(self._knowledge, run, strategy)
                return questions.to_decide(run, purpose, work, allowed, self._partial_result(run, work), known)
        return self.arbitrate(run, work, probe, *votes) if len(votes) == len(parties) else None

    def act(self, run: State, rng: Random) -> Action | None:
        if self.edits:
            return self._judge_edit(run, self.edits[0])
        if self.proposal is not None:
            return self._judge_proposal(run, self.proposal)
        if verdict := self.judge_trial(run):
            return verdict
        if run.settings.guide_model is None or not self.cases:
            return None
        known = partial(self._knowledge, run, self.strategy)
        if run.usage.full_evaluations - self.consolidated >= self.options.experiences_every:
            return questions.to_revise(run, CONSOLIDATE, known)
        return questions.to_revise(run, REFLECT, known) if self.trial_due(run) else None

    def written_strategy(self, run: State, strategy: ev.TextId | None) -> str:
        return run.texts[strategy] or self.options.strategy or text_of(run, render(run, "allocate-strategy"))

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        if call.purpose == CONSOLIDATE:
            self.edits, self.consolidated = parse_edits(reply), run.usage.full_evaluations
        elif call.purpose == REFLECT:
            self.proposal = questions.parse_strategy(reply)
        elif call.candidate is not None and (work := run.work.get(call.candidate)):
            allowed = questions.choices(work, fixed_probe(run, work, self.options.share) is not None)
            self.answers.setdefault(call.candidate, {})[call.purpose] = questions.parse_vote(reply, allowed)

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if change.change in (REFUSED, *EDITED.values()):
            del self.edits[:1]
            if "experience" in change.detail:
                self.experiences[change.detail["id"]] = msgspec.convert(change.detail["experience"], Experience)
            elif change.change != REFUSED:
                self.experiences.pop(change.detail["id"], None)
            return
        if change.change == STARTED:
            self.shadow, self.proposal = change.text, None
        elif change.change == UNUSABLE:
            self.proposal, self.last_trial = None, run.usage.full_evaluations
        elif change.change == PROMOTED and self.trial:
            self.strategy = self.shadow
        for answers in self.answers.values():
            answers.pop(DECIDE_AS_SHADOW, None)
        super().changed(run, change)

    def observe(self, run: State, event: ev.Event) -> None:
        super().observe(run, event)
        self.reference.observe(run, event)
        if isinstance(event, ev.Allocated):
            self.answers.pop(event.candidate, None)
            if "incumbent" in event.detail:
                overruled = f" (for {event.grounds})" * (event.grounds != "incumbent")
                self.remarks.setdefault(event.candidate, []).append(f"{event.decided}{overruled}")
        elif isinstance(event, ev.EvaluationFinished) and event.kind == "partial" and event.candidate in self.remarks:
            self.remarks[event.candidate].append(self._partial_result(run, run.work[event.candidate]))

    def settled(self, run: State, candidate: Candidate) -> None:
        review, new_best = self.reviews.get(candidate.id), is_new_best(run, candidate)
        super().settled(run, candidate)
        self.reference.settled(run, candidate)
        self.answers.pop(candidate.id, None)
        if (remarks := self.remarks.pop(candidate.id, None)) and review:
            parties = (("the strategy", review.incumbent), ("the shadow", review.shadow))
            wanted = [f"{party} chose {history.ending}" for party, history in parties if history and history.ending]
            decisions = "; ".join([*wanted, "done: " + ", ".join(filter(None, remarks))])
            self.cases = [*self.cases, questions.case_of(run, candidate, decisions, new_best)][-MAX_CASES:]
            self.evaluated += review.evaluated
            self.new_bests += new_best

    def _knowledge(self, run: State, strategy: ev.TextId | None, size: int) -> dict[str, str]:
        return questions.knowledge(self.written_strategy(run, strategy), self.experiences, self.cases, size)

    def _partial_result(self, run: State, work: Work) -> str:
        if not work.results or (last := work.results[-1]).score is None:
            return ""
        what, theirs = self.reference.compare(run, last)
        return f"{what} gave {last.score:.6g}" + ("" if theirs is None else f" where the best program got {theirs:.6g}")

    def _judge_edit(self, run: State, edit: Edit | None) -> ev.PolicyChanged:
        detail = msgspec.to_builtins(edit) or {}
        try:
            record = edited(self.experiences, edit, run)
        except Refused as refusal:
            subject = f"{edit.op[:20]} {edit.id[:40]}: " if edit else ""
            return ev.PolicyChanged(self.name, REFUSED, f"{subject}{refusal}", detail)
        assert edit
        if record is None:
            return ev.PolicyChanged(self.name, EDITED[edit.op], edit.id, detail)
        detail["experience"] = msgspec.to_builtins(record)
        return ev.PolicyChanged(self.name, EDITED[edit.op], f"{edit.id} ({record.status}): {record.statement}", detail)

    def _judge_proposal(self, run: State, proposal: str) -> ev.PolicyChanged:
        if proposal.split() in ([], self.written_strategy(run, self.strategy).split()):
            return ev.PolicyChanged(self.name, UNUSABLE, "the model wrote no new strategy")
        reason = "reflection has proposed a new strategy"
        return ev.PolicyChanged(self.name, STARTED, reason, text=run.texts.put(proposal))

"""What every allocator that rejects candidates has to follow: warm-up, counterfactuals and shadow trials.

An allocator says how its incumbent policy votes on a candidate, and how its shadow does if one is on trial.
`arbitrate` makes one decision of the two, and records both votes, from which the hooks judge the trial.
"""

from random import Random
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec

from ....eventlog import events as ev
from ...settings import Count, Share
from ...state.state import Candidate, State, Work
from ..policy import Options
from .allocator import Allocator

STARTED, PROMOTED, REJECTED = "trial started", "shadow promoted", "shadow rejected"
MAX_REJECTIONS = 200
"""In a row. The next is evaluated anyway, so that `max_evals` ends a run whatever the allocator does."""


class Vote(NamedTuple):
    action: Literal["full", "partial", "reject"]
    reason: str


class Probe(NamedTuple):
    """A partial evaluation."""

    cases: tuple[int, ...] | None = None
    stage: int | None = None


class ProtocolOptions(Options, frozen=True):
    counterfactual: Share = 0.05
    """The chance that a rejected candidate is evaluated anyway."""


class TrialOptions(ProtocolOptions, frozen=True):
    reflect_every: Count = 10
    """Full evaluations from the end of one trial to the start of the next."""
    disagreements: Count = 2
    """Observed disagreements that a verdict needs."""
    proof: Count = 2
    """New bests that a shadow must have let through before it can win by being cheaper alone."""
    trial_length: Count = 40
    """Full evaluations after which an undecided trial ends."""

    def __post_init__(self) -> None:
        if self.disagreements < 2:
            raise ValueError("a verdict needs at least two disagreements")


class VoteHistory(msgspec.Struct):
    """What one policy has asked for one candidate."""

    partials: int = 0
    ending: str = ""
    """`full` or `reject`, once it has made up its mind."""
    reason: str = ""

    def follow(self, action: str, reason: str) -> None:
        if action == "partial":
            self.partials += 1
        elif not self.ending:
            self.ending, self.reason = action, reason

    def final_vote(self) -> Vote | None:
        return Vote("full" if self.ending == "full" else "reject", self.reason) if self.ending else None


class Review(msgspec.Struct):
    """A candidate that has no verdict yet."""

    incumbent: VoteHistory = msgspec.field(default_factory=VoteHistory)
    shadow: VoteHistory | None = None
    evaluated: bool = False


class Tally(msgspec.Struct):
    missed: int = 0
    full: int = 0
    partial: int = 0

    def add(self, history: VoteHistory, new_best: bool) -> None:
        self.missed += new_best and history.ending != "full"
        self.full += history.ending == "full"
        self.partial += history.partials

    def key(self) -> tuple[int, int, int]:
        return self.missed, self.full, self.partial


class Trial(msgspec.Struct):
    began: int
    """The run's full evaluations at its start."""
    disagreements: int = 0
    kept: int = 0
    """New bests for which the shadow asked for a full evaluation."""
    incumbent: Tally = msgspec.field(default_factory=Tally)
    shadow: Tally = msgspec.field(default_factory=Tally)


class Rejecting(Allocator):
    """An allocator that may reject a candidate."""

    observes: ClassVar[tuple[type[ev.Event], ...]] = (ev.Allocated, ev.EvaluationFinished, ev.WinnerChecked)
    options: ProtocolOptions = ProtocolOptions()
    reviews: dict[int, Review] = {}
    rejections: int = 0
    """In a row."""

    def notes(self, run: State) -> list[str]:
        return [] if has_partial(run.task) else ["This task has no cases or stages, so nothing can be stopped early."]

    def arbitrate(
        self, run: State, work: Work, probe: Probe | None, incumbent: Vote, shadow: Vote | None = None, **detail: Any
    ) -> ev.Allocated:
        """`probe` is the next partial evaluation, which the two policies share."""
        votes = {"incumbent": incumbent} | ({"shadow": shadow} if shadow else {})
        detail |= {party: vote.action for party, vote in votes.items()}
        if shadow:
            detail |= {f"{party}_reason": vote.reason for party, vote in votes.items()}
        if incumbent.action == "partial" or (shadow and shadow.action == "partial"):
            assert probe
            grounds, reason = "incumbent", incumbent.reason
            if shadow and incumbent.action != "partial":
                grounds, reason = "shadow", f"for the shadow: {shadow.reason}"
            return ev.Allocated(work.candidate, "partial", reason, grounds, *probe, detail)
        if incumbent.action == "full":
            grounds, reason = "incumbent", incumbent.reason
        elif self.warming_up(run):
            grounds, reason = "warm-up", f"warm-up is not over, although {incumbent.reason}"
        elif shadow and shadow.action == "full":
            grounds, reason = "shadow", f"for the shadow: {shadow.reason}"
        elif self._drawn(run, work):
            grounds, reason = "counterfactual", f"evaluated to check the allocator, although {incumbent.reason}"
        else:
            return ev.Allocated(work.candidate, "stop" if work.results else "discard", incumbent.reason, detail=detail)
        return ev.Allocated(work.candidate, "continue" if work.results else "full", reason, grounds, detail=detail)

    def warming_up(self, run: State) -> bool:
        return run.best is None

    def review(self, work: Work) -> Review:
        return self.reviews.get(work.candidate) or Review()

    def observe(self, run: State, event: ev.Event) -> None:
        if isinstance(event, ev.Allocated):
            self._allocated(self.reviews.setdefault(event.candidate, Review()), event)
            if event.decided != "partial":
                self.rejections = self.rejections + 1 if event.decided in ("discard", "stop") else 0
        elif isinstance(event, ev.EvaluationFinished) and event.kind == "full" and event.candidate in self.reviews:
            self.reviews[event.candidate].evaluated = True

    def settled(self, run: State, candidate: Candidate) -> None:
        self.reviews.pop(candidate.id, None)

    def _allocated(self, review: Review, event: ev.Allocated) -> None:
        if action := event.detail.get("incumbent"):
            review.incumbent.follow(action, event.detail.get("incumbent_reason", event.reason))

    def _drawn(self, run: State, work: Work) -> bool:
        draw = Random(f"{run.settings.seed} counterfactual {work.candidate}").random()
        return draw < self.options.counterfactual or self.rejections >= MAX_REJECTIONS


class Revising(Rejecting):
    """An allocator that tries out changes to itself."""

    options: TrialOptions = TrialOptions()
    trial: Trial | None = None
    last_trial: int = 0
    """The run's full evaluations when the last one ended."""

    def shadowed(self, work: Work) -> bool:
        """A shadow has a say only on candidates that it has followed from their first decision."""
        return self.trial is not None and (not work.results or self.review(work).shadow is not None)

    def trial_due(self, run: State) -> bool:
        rested = run.usage.full_evaluations - self.last_trial >= self.options.reflect_every
        return self.trial is None and rested and not self.warming_up(run)

    def judge_trial(self, run: State) -> ev.PolicyChanged | None:
        trial, options = self.trial, self.options
        if trial is None:
            return None
        ours, theirs = trial.incumbent.key(), trial.shadow.key()
        counts = f"(missed new bests, full, partial) {theirs} against {ours} in {trial.disagreements} disagreements"
        enough = trial.disagreements >= options.disagreements
        # A few disagreements rarely hold a new best, so on them alone the stingier policy would always win.
        proven = theirs[0] < ours[0] or trial.kept >= options.proof
        if enough and theirs >= ours:
            change, reason = REJECTED, f"no better: {counts}"
        elif enough and proven:
            change, reason = PROMOTED, f"better: {counts}"
        elif run.usage.full_evaluations - trial.began < options.trial_length:
            return None
        elif enough:
            change, reason = REJECTED, f"only stingier: it let {trial.kept} of the {options.proof} new bests through"
            reason += f" that would show it safe; {counts}"
        else:
            change, reason = REJECTED, f"too few disagreements in {options.trial_length} full evaluations"
        return ev.PolicyChanged(self.name, change, reason, msgspec.to_builtins(trial))

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if change.change == STARTED:
            self.trial = Trial(run.usage.full_evaluations)
        elif change.change in (PROMOTED, REJECTED):
            self.trial, self.last_trial = None, run.usage.full_evaluations
            for review in self.reviews.values():
                review.shadow = None

    def settled(self, run: State, candidate: Candidate) -> None:
        review, trial = self.reviews.pop(candidate.id, None), self.trial
        if not (trial and review and review.shadow and review.evaluated):
            return
        ours, theirs, new_best = review.incumbent, review.shadow, is_new_best(run, candidate)
        if not (ours.ending and theirs.ending):
            return  # The engine overruled them, for want of money for a question.
        trial.kept += new_best and theirs.ending == "full"
        if (ours.partials, ours.ending) != (theirs.partials, theirs.ending):
            trial.disagreements += 1
            trial.incumbent.add(ours, new_best)
            trial.shadow.add(theirs, new_best)

    def _allocated(self, review: Review, event: ev.Allocated) -> None:
        super()._allocated(review, event)
        if self.trial and (action := event.detail.get("shadow")):
            review.shadow = review.shadow or VoteHistory()
            review.shadow.follow(action, event.detail.get("shadow_reason", ""))


def has_partial(task: ev.Task) -> bool:
    return task.stages > 1 or task.cases > 1


def is_new_best(run: State, candidate: Candidate) -> bool:
    """Of a candidate that has just been settled."""
    return run.best_id == candidate.id

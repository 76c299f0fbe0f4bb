"""The allocator that needs no model: it evaluates a candidate for as long as it may still be a new best."""

from random import Random
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from ....eventlog import events as ev
from ...registry import TUNE
from ...settings import Count, Share
from ...state.state import Candidate, State, Work
from .allocator import in_full
from .prediction import MIN_POINTS, Prediction
from .probes import Results, is_early, next_stage
from .protocol import PROMOTED, STARTED, Probe, Revising, TrialOptions, Vote, has_partial, is_new_best
from .racing import Race
from .signals import Signals

BREEDS_WIDELY = frozenset({"mcts", "evolution", "map-elites", "adaevolve", "evox", "auto"})
"""Search methods that also build on candidates which are not the best."""
MIN_CASES = 8
"""With fewer, a task's stages are raced instead, if it has any."""
PATIENCE = 1.5
"""Standard errors that are added to the margin for each unit of the recent share of new bests."""
MEMORY = 0.9
STEP = 0.3
"""Between the incumbent's margin and a shadow's."""
MAX_STEPS = {-1: 1, 1: 3}
"""How far trials may take the margin from the user's, downwards and upwards."""


class AdaptiveOptions(TrialOptions, frozen=True):
    margin: Annotated[float, Meta(ge=0.5, le=8)] = 2.5
    """A candidate is stopped once it is this many standard errors behind. More finds more, and costs more."""
    bar: Literal["auto", "best", "parent"] = "auto"
    """What a candidate has to beat. `auto` is the parent under search methods that keep a population."""
    look: Annotated[int, Meta(ge=4)] = 4
    """The fewest cases in a partial evaluation. Raise it where each has a high fixed cost."""
    counterfactual: Share = 0.02
    proof: Count = 20
    trial_length: Count = 60


class Adaptive(Revising):
    name: ClassVar[str] = "adaptive"
    options: AdaptiveOptions = AdaptiveOptions()
    results: Results = msgspec.field(default_factory=Results)
    race: Race = msgspec.field(default_factory=Race)
    signals: Signals = msgspec.field(default_factory=Signals)
    measured: int = 0
    """Candidates that it has seen evaluated in full."""
    steps: int = 0
    """From the user's margin to the incumbent's."""
    shadow_steps: int = 0
    new_best_rate: float = 0.5
    """The recent share of new bests."""
    slack: dict[int, float] = {}
    """How near each candidate in flight has come to being stopped."""
    close_calls: int = 0
    """New bests since the last trial began that were stopped, or that a bolder margin would have stopped."""

    def allocate(self, run: State, work: Work, rng: Random) -> ev.Allocated:
        if not has_partial(run.task):
            return in_full(work, "the task has no cases or stages to judge it by")
        if (bar := self._bar(run, work)) is None:
            return in_full(work, "it has no score to race against", "incumbent" if run.best else "warm-up")
        if run.task.stages > 1 and run.task.cases < MIN_CASES:
            probe, last = next_stage(run, work), work.results[-1] if work.results else None
            if self.signals.count(1) < MIN_POINTS:
                reason = "learning what the early stages tell"
                if probe:
                    return ev.Allocated(work.candidate, "partial", reason, "warm-up", *probe)
                return in_full(work, reason, "warm-up")
            prediction = self.signals.assess(last, bar) if last and is_early(run, last) else None
        elif line := self.race.line(run):
            prediction, probe = self.race.assess(run, work, line, bar, self.min_look())
        elif self.measured < MIN_POINTS:
            return in_full(work, "learning how the score follows from the cases", "warm-up")
        else:
            return in_full(work, "the cases have told nothing of the score so far")

        review, shadow = self.review(work), None
        if self.shadowed(work):
            shadow = (review.shadow and review.shadow.final_vote()) or self._vote(prediction, probe, self.shadow_steps)
        incumbent = review.incumbent.final_vote() or self._vote(prediction, probe, self.steps)
        detail = {"lead": prediction.lead, "margin": self._margin(self.steps)} if prediction else {}
        return self.arbitrate(run, work, probe, incumbent, shadow, **detail)

    def act(self, run: State, rng: Random) -> ev.Event | None:
        if not (has_partial(run.task) and self.trial_due(run)):
            return self.judge_trial(run)
        if self.close_calls and self.steps < MAX_STEPS[1]:
            steps, reason = self.steps + 1, f"{self.close_calls} new best(s) were stopped, or nearly so"
        elif not self.close_calls and self.steps > -MAX_STEPS[-1]:
            steps, reason = self.steps - 1, "no new best has come near to being stopped lately"
        else:
            return None
        detail = {"steps": steps, "margin": self.setting(steps), "incumbent_margin": self.setting(self.steps)}
        return ev.PolicyChanged(self.name, STARTED, f"trying a margin of {self.setting(steps):g}: {reason}", detail)

    def min_look(self) -> int:
        return self.options.look

    def setting(self, steps: int) -> float:
        return round(self.options.margin + steps * STEP, 2)

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if change.change == STARTED:
            self.shadow_steps, self.close_calls = change.detail.get("steps", self.steps), 0
        elif change.change == PROMOTED and self.trial:
            self.steps = self.shadow_steps
        super().changed(run, change)

    def observe(self, run: State, event: ev.Event) -> None:
        super().observe(run, event)
        self.results.observe(run, event)
        if isinstance(event, ev.Allocated) and "lead" in event.detail and "margin" in event.detail:
            slack = event.detail["lead"] + event.detail["margin"]
            self.slack[event.candidate] = min(slack, self.slack.get(event.candidate, slack))

    def settled(self, run: State, candidate: Candidate) -> None:
        super().settled(run, candidate)
        early, full = self.results.take(candidate)
        new_best = is_new_best(run, candidate)
        if candidate.model == TUNE and not new_best:  # Its many small steps would pass for the size of an edit.
            return
        self.measured += bool(full)
        self.signals.learn(run, candidate, early)
        if run.task.cases > 1:
            self.race.learn(run, candidate, full)
        if (slack := self.slack.pop(candidate.id, None)) is not None:
            self.close_calls += new_best and slack < STEP
        if candidate.status in ("scored", "discarded") and candidate.id and candidate.model != TUNE:
            self.new_best_rate = MEMORY * self.new_best_rate + (1 - MEMORY) * new_best

    def _bar(self, run: State, work: Work) -> float | None:
        """The merit to beat."""
        choice, parent, score = self.options.bar, run.candidates[work.candidate].parent, run.best_score
        if choice == "parent" or (choice == "auto" and run.settings.search in BREEDS_WIDELY):
            # A draft, or the repair of a bug, starts a line of its own, and any score is of use to it.
            score = None if parent is None else run.candidates[parent].score
        return None if score is None else run.merit(score)

    def _margin(self, steps: int) -> float:
        return round(self.setting(steps) + PATIENCE * self.new_best_rate, 2)

    def _vote(self, prediction: Prediction | None, probe: Probe | None, steps: int) -> Vote:
        if prediction is None:
            return Vote("partial", "a first look") if probe else Vote("full", "nothing less is left to run")
        if prediction.lead < -self._margin(steps):
            return Vote("reject", prediction.account)
        return Vote("partial" if probe else "full", prediction.account)

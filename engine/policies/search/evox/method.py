"""EvoX: parents are picked by a strategy, a program that the guide rewrites whenever the search stalls."""

from random import Random
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from .....eventlog import events as ev
from ....programs.edits import fingerprint
from ....prompts.calls import text_of
from ....prompts.templates import render
from ....settings import Count, Share
from ....state.state import Candidate, State
from ...policy import Action, Options
from ..guide import TRIES, GuideUsage
from ..method import SearchMethod, fresh_start, is_gain, retry_of
from ..sampling import scaled
from . import initial, rewriting
from .population import Population
from .strategies import InvalidStrategy, Pick, Strategy, hard_cases, read_picks, read_strategy, script

MIN_PICKS, MAX_PICKS = 4, 64
"""How many picks one run of the sandbox makes."""
UNGUIDED = 5
"""With no guide to improve on it, the uniform strategy would only wander, so it draws from this many of the best."""


class EvoXOptions(Options, frozen=True):
    window: Count = 10
    """Candidates in a row without progress, after which the strategy is rewritten."""
    threshold: Annotated[float, Meta(ge=0, lt=1)] = 0.01
    """The progress that ends a stall, as a share of the best score's lead over the median."""
    tries: Count = 3
    """Candidates that one pick may take, each shown the failures before it."""
    task_cues: bool = True
    """Whether the guide says what refining and diverging mean for this task."""
    guide_share: Share = 0.25
    """The guide is not asked while it has taken more than this share of the calls or the cost."""


class EvoX(SearchMethod):
    name: ClassVar[str] = "evox"
    options: EvoXOptions = EvoXOptions()
    population: Population = msgspec.field(default_factory=Population)
    strategies: list[Strategy] = msgspec.field(default_factory=lambda: [Strategy()])
    current: int = 0
    picks: list[Pick] = []
    """Made in the sandbox, and not yet used."""
    error: str = ""
    """Why the current strategy must go."""

    open: dict[int, ev.Choice] = {}
    retries: list[ev.Choice] = []
    best: float | None = None
    stall: int = 0
    """The current strategy's candidates since there was progress. Its predecessor's late arrivals do not count."""
    progress: float = 0.0
    """Since the stall began."""

    guide: GuideUsage = msgspec.field(default_factory=GuideUsage)
    draft: str = ""
    """The source in the guide's last answer."""
    draft_status: str = ""
    """`untried`, `fit` or `unfit`."""
    cues: dict[str, str] | None = None
    offered_cues: dict[str, str] | None = None

    def notes(self, run: State) -> list[str]:
        if run.settings.guide_model is None:
            return [f"Rewriting EvoX's strategy is off without a model or --guide: it draws from the best {UNGUIDED}."]
        return []

    def busy(self, run: State) -> bool:
        """The strategy goes on picking while the guide writes its successor."""
        return any(each.asker == self.name for each in run.flight.scripts.values())

    def act(self, run: State, rng: Random) -> Action | None:
        if change := self._change(run):
            return change
        if not run.ranking:
            return None
        if self.draft_status == "untried":
            return script("trial", self.draft, [*hard_cases(), self.population.case(run, self._batch(run))])
        if self.current and not self.picks:
            source = self.strategies[self.current].source(run)
            return script("picks", source, [self.population.case(run, self._batch(run))])
        if run.settings.guide_model is None or run.awaits(self.name) or not self.guide.within(self.options.guide_share):
            return None
        if self.current and self.cues is None and self.options.task_cues and run.settings.prompted:
            return rewriting.ask_for_cues(run)
        if self.stall >= self.options.window and self.guide.cooled_down(self.options.window, least=self.options.window):
            facts = self.population.describe(run)
            return rewriting.ask_for_strategy(run, self.strategies, facts, self.draft, self.guide.complaint(), rng)
        return None

    def choose(self, run: State, rng: Random) -> ev.Choice | None:
        if not run.ranking:
            return fresh_start(run)
        if self.retries:
            return self.retries[0]
        if self.current == 0:  # It is our own code, and so needs no sandbox.
            offered = self.population.ids(run) if run.settings.guide_model else run.ranking[-UNGUIDED:]
            pick = Pick(**initial.select([{"id": each} for each in offered], {}, rng))
        elif self.picks:
            pick = self.picks[0]
        else:
            return None
        return ev.Choice(
            operator="improve",
            parents=(pick.parent,),
            context=tuple(pick.context),
            cue=self._cue(run, pick.variation),
            reason=f"picked by strategy {self.current}" + f", to {pick.variation}" * (pick.variation != "free"),
            tags={"strategy": self.current, "variation": pick.variation},
        )

    def chosen(self, run: State, candidate: Candidate, choice: ev.Choice) -> None:
        if choice.tags.get("strategy") in range(len(self.strategies)):
            # The recorded cue may begin with the complexity cue, which the loop adds to each retry anew.
            retry = self.retries[0] if self.retries and "try" in choice.tags else None
            cue = retry.cue if retry else self._cue(run, str(choice.tags.get("variation")))
            self.open[candidate.id] = replace(choice, cue=cue)
            del (self.retries if "try" in choice.tags else self.picks)[:1]

    def settled(self, run: State, candidate: Candidate) -> None:
        choice, former = self.open.pop(candidate.id, None), self.best
        is_new_best = is_gain(run, candidate, former)
        if is_new_best:
            self.best, self.picks = candidate.score, []
        self.population.add(run, candidate, list(choice.context) if choice else [], is_new_best)
        if choice is None:
            return
        progress = _progress(run, former) if is_new_best else 0.0
        strategy = self.strategies[int(choice.tags["strategy"])]
        strategy.candidates += 1
        strategy.progress += progress
        self.guide.settled(candidate)
        self.stall += strategy is self.strategies[self.current]
        self.progress += progress
        if self.progress > self.options.threshold:
            self.stall, self.progress, self.guide.failed_rounds = 0, 0.0, 0
        if retry := retry_of(choice, candidate, self.options.tries):
            self.retries.append(replace(retry, memory=(*(choice.memory if "try" in choice.tags else ()), candidate.id)))

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        self.guide.answered(call)
        if call.purpose == "cues":
            self.offered_cues = rewriting.read_cues(reply)
            return
        self.draft = ""
        try:
            self.draft, self.draft_status = read_strategy(reply), "untried"
            if fingerprint(self.draft) == fingerprint(self.strategies[self.current].source(run)):
                raise InvalidStrategy("It is the strategy that is in use already.")
        except InvalidStrategy as error:
            self._reject(error)

    def computed(self, run: State, script: ev.ScriptRequested, result: ev.ScriptFinished) -> None:
        try:
            picks = read_picks(run, script, result)
        except InvalidStrategy as error:
            if script.purpose == "trial":
                self._reject(error)
            elif self.current:
                self.error = str(error)
        else:
            if script.purpose != "trial":
                self.picks = picks
            elif self.draft:
                self.draft_status = "fit"

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if change.change == "strategy" and change.text:
            self.strategies.append(Strategy(change.text, self.current, len(run.candidates)))
            self._deploy(len(self.strategies) - 1)
        if change.change in ("strategy", "no strategy"):
            self.draft = self.draft_status = ""
            self.guide.end_round()
        elif change.change == "fallback" and self.current:
            broken = self.strategies[self.current]
            broken.broken = True
            self._deploy(broken.replaced or 0)
        elif change.change == "cues":
            self.cues, self.offered_cues = msgspec.convert(change.detail, dict[str, str]), None

    def observe(self, run: State, event: ev.Event) -> None:
        self.guide.observe(event)

    def _change(self, run: State) -> ev.PolicyChanged | None:
        current = self.current
        if self.error:
            back = self.strategies[current].replaced
            reason = f"Strategy {current} broke, so strategy {back} is back: {_last_line(self.error)}"
            detail: dict[str, Any] = {"from": current, "to": back, "error": self.error}
            return ev.PolicyChanged(self.name, "fallback", reason, detail)
        if self.draft_status == "fit":
            new = len(self.strategies)
            reason = f"Strategy {current} stalled. Strategy {new} has passed its trial and takes over."
            detail = {"strategy": new, "replaces": current, "worth": self.strategies[current].worth}
            return ev.PolicyChanged(self.name, "strategy", reason, detail, run.texts.put(self.draft))
        if self.guide.exhausted:
            fault = _last_line(self.guide.fault)
            reason = f"Strategy {current} stays, as {TRIES} rewrites were unfit. The last: {fault}"
            return ev.PolicyChanged(self.name, "no strategy", reason, {"error": self.guide.fault})
        if (cues := self.offered_cues) is not None:
            reason = f"The guide has said what to {' and '.join(cues)} means for this task."
            unread = "The guide's answer gave no cues for this task, so the general ones stay."
            return ev.PolicyChanged(self.name, "cues", reason if cues else unread, dict(cues))
        return None

    def _deploy(self, number: int) -> None:
        self.current, self.picks, self.error, self.stall = number, [], "", 0

    def _reject(self, error: InvalidStrategy) -> None:
        self.draft_status = "unfit"
        self.guide.reject(str(error))

    def _batch(self, run: State) -> int:
        return min(max(MIN_PICKS, run.settings.call_slots), MAX_PICKS)

    def _cue(self, run: State, variation: str) -> str:
        if variation not in ("refine", "diverge"):
            return ""
        return text_of(run, render(run, f"evox-{variation}", cue=(self.cues or {}).get(variation, ""))).strip()


def _progress(run: State, former: float | None) -> float:
    """The share of the new best's lead over the median that it has just added, whatever the scale of scores."""
    if former is None:
        return 1.0
    median, best = (run.rank(run.ranking[place])[0] for place in ((len(run.ranking) - 1) // 2, -1))
    return 1 - scaled(run.merit(former), median, best)


def _last_line(error: str) -> str:
    return error.strip().rpartition("\n")[2]

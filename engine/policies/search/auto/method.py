"""`auto`: the other methods take turns, a stalled search starts afresh, and the budget follows what gains."""

from random import Random
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from .....analysis.reading import Progress
from .....eventlog import events as ev
from ....settings import Count
from ....state.state import INITIAL, Candidate, State
from ...policy import Action, Options, Policy
from ...registry import create
from ...routing.adaptive import AdaptiveRouter
from ..memory import complexity_cue
from ..method import Amount, SearchMethod
from . import stopping
from .ledger import Ledger
from .line import LINE, METHOD, Line, as_theirs

_Name = Literal["best-of-n", "greedy", "mcts", "evolution", "map-elites", "adaevolve", "evox"]
WITH_MODELS = ("greedy", "best-of-n", "adaevolve")
WITHOUT_MODELS = ("greedy", "best-of-n")
FEWEST_TIES = 3


class AutoOptions(Options, frozen=True):
    methods: Annotated[tuple[_Name, ...], Meta(min_length=1)] | None = None
    """Those that take turns. The first opens each line."""
    turn: Count = 5
    """Candidates after which the method that promises most takes over."""
    drift_after: Amount = 10
    """Candidates without a gain, after which a tie replaces the best. 0 is never."""
    restart_after: Amount = 50
    """The fewest candidates without a gain before a new line is started. 0 is never."""
    stop: bool = True
    """Whether to end the run when it is saturated or has no signal."""
    patience: Count | None = None
    """Candidates without a gain before it does."""


class Auto(SearchMethod):
    name: ClassVar[str] = "auto"
    options: AutoOptions = AutoOptions()
    line: Line = msgspec.field(default_factory=Line)
    """The one being worked on."""
    parked: Line | None = None
    """The line of the best program, while a new one has its chance."""
    lines: int = 1
    method: str = ""
    ledger: Ledger = msgspec.field(default_factory=Ledger)
    router: AdaptiveRouter | None = None
    progress: Progress = msgspec.field(default_factory=Progress)
    """Of the whole run."""

    open: dict[int, int] = {}
    """The line of each of its own candidates, until the verdict."""
    tenure: int = 0
    """The method's candidates since it took over."""
    line_idle: int = 0
    """The line's candidates since it was taken up or gained."""
    fruitless: int = 0
    """Its own candidates since the run's best improved, or the user gave it something new to go on."""
    ending: ev.SearchEnded | None = None
    overruled: bool = False
    """The user has resumed a run that it gave up on."""

    def names(self, run: State) -> tuple[str, ...]:
        return self.options.methods or (WITH_MODELS if run.settings.prompted else WITHOUT_MODELS)

    def notes(self, run: State) -> list[str]:
        return ["auto: drafts, debugging and tactics are off, as they need a model."] * (not run.settings.prompted)

    # Deciding

    def act(self, run: State, rng: Random) -> Action | None:
        names, member = self.names(run), self._member
        if member is None or self.method not in names:
            return self._move("method", f"{names[0]} opens the search.", method=names[0])
        if ending := self._due_ending(run):
            if run.work:
                return None
            return ending if self.ending else self._move("stop", ending.reason, rule=ending.rule)
        action = member.act(self.line.view(run), rng)
        if isinstance(action, ev.Event):
            return self._on_behalf(action)
        if shift := self.router and self.router.act(run, rng):
            return self._on_behalf(shift)
        return self._change_line(run) or self._drift(run) or self._change_method(run) or action

    def choose(self, run: State, rng: Random) -> ev.Choice | None:
        member = self._member
        choice = None if member is None or self._due_ending(run) else member.choose(self.line.view(run), rng)
        if member is None or choice is None:
            return None
        return replace(
            choice,
            reason=f"{member.name}{f', on line {self.line.number}' * (self.lines > 1)}: {choice.reason}",
            cue=" ".join(filter(None, (self._cue(run, member, choice), choice.cue))),
            model=self.router.route(run, choice, rng) if self.router else None,
            tags=choice.tags | {METHOD: member.name, LINE: self.line.number},
        )

    def _cue(self, run: State, member: SearchMethod, choice: ev.Choice) -> str:
        """The complexity cue that the method would get alone. On a plateau, a new parent is no new beginning."""
        if not member.cued or run.settings.complexity_cue is not None or not run.settings.prompted:
            return ""
        plateau = self.line.plateau if choice.parents else None
        return complexity_cue(run, choice if plateau is None else replace(choice, parents=(plateau,)))

    def _due_ending(self, run: State) -> ev.SearchEnded | None:
        if not self.options.stop:
            return None
        patient = self.overruled or self.fruitless < stopping.patience(run, self.options.patience)
        return stopping.at_maximum(run) or (None if patient else stopping.given_up(self.progress, self.fruitless))

    def _change_method(self, run: State) -> ev.PolicyChanged | None:
        if not self.tenure or self.tenure % self.options.turn:
            return None
        promises = self.ledger.promises(self.names(run))
        method = max(promises, key=promises.__getitem__)
        if promises[method] <= promises[self.method]:
            return None
        rates = f"{promises[method]:.2g} usual gains a candidate, and {self.method} {promises[self.method]:.2g}"
        return self._move("method", f"{method} takes over, as it promises {rates}.", method=method)

    def _drift(self, run: State) -> ev.PolicyChanged | None:
        line, wait = self.line, self.options.drift_after
        if line.plateau is not None or not wait or self.line_idle < wait or (ties := line.ties(run)) < FEWEST_TIES:
            return None
        reason = (
            f"Line {line.number} is on a plateau, where {ties} programs tie with its best. It moves on to each tie."
        )
        return self._move("drift", reason)

    def _change_line(self, run: State) -> ev.PolicyChanged | None:
        """A new line must climb as far again, so it is started only after a stall of twice that climb."""
        line, wait, first = self.line, self.options.restart_after, self.names(run)[0]
        if self.parked and self.line_idle >= wait / 2:
            reason = f"Line {line.number} has stalled below line {self.parked.number}, which is taken up again."
            return self._move("return", reason, method=first)
        climb = line.progress.proposed - line.progress.idle
        if self.parked or not wait or self.line_idle < max(wait, 2 * climb):
            return None
        found = f"Line {line.number} is {line.progress.read()}, with no gain in {self.line_idle} candidates."
        return self._move("restart", f"{found} Line {self.lines} starts afresh.", method=first)

    def _move(self, change: str, reason: str, **detail: str) -> ev.PolicyChanged:
        return ev.PolicyChanged(self.name, change, reason, dict(detail))

    def _on_behalf(self, event: ev.Event) -> ev.Event:
        return replace(event, policy=f"{self.name}/{event.policy}") if isinstance(event, ev.PolicyChanged) else event

    @property
    def _member(self) -> SearchMethod | None:
        return self.line.methods.named(self.method)

    # Remembering

    def chosen(self, run: State, candidate: Candidate, choice: ev.Choice) -> None:
        if candidate.method == self.name:
            self.open[candidate.id] = self.line.number
        view, theirs = self.line.view(run), as_theirs(candidate)
        for method in self.line.methods:
            method.chosen(view, theirs, choice)

    def settled(self, run: State, candidate: Candidate) -> None:
        if not self.progress.proposed:
            self._take_on(run)
        number = self.open.pop(candidate.id, None)
        line = self.parked if self.parked and number != self.line.number else self.line
        bar, record, whole = line.progress.best, self.progress.best, self.progress
        merit = None if candidate.score is None else run.merit(candidate.score)
        whole.add(candidate.status, merit, candidate.spread, initial=candidate.operator == INITIAL)
        line.admit(run, candidate)
        if self.router:
            self.router.settled(run, candidate)
        gained = line.progress.best != bar
        if whole.best != record:
            self.fruitless, self.ending = 0, None
            if line is self.line:
                self.parked = None
        if number is not None:
            self.fruitless += whole.best == record
            method = str(candidate.tags.get(METHOD))
            step = merit / 2 - bar / 2 if gained and merit is not None and bar is not None else 0.0
            self.ledger.add(method, step if candidate.operator != "draft" else None)
            if line is self.line:
                self.line_idle = 0 if gained else self.line_idle + 1
                self.tenure += method == self.method and candidate.operator != "draft"

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if name := change.policy.partition("/")[2]:
            policy = self.router if name == AdaptiveRouter.name else self.line.methods.named(name)
            if policy:
                policy.changed(self.line.view(run), replace(change, policy=name))
            return
        if change.change == "stop":
            self.ending = self._due_ending(run)
        elif change.change == "drift":
            self.line.plateau = next(reversed(self.line.leaders), None)
        elif change.change == "restart":
            self.parked, self.line, self.lines = self.parked or self.line, Line(self.lines), self.lines + 1
        elif change.change == "return" and self.parked:
            self.line, self.parked = self.parked, None
        if change.change in ("restart", "return"):
            self.line_idle = 0
        if "method" in change.detail:
            self.method, self.tenure = str(change.detail["method"]), 0
        self._take_on(run)
        if change.change == "restart" and not run.settings.prompted and run.initial:
            self.line.admit(run, run.initial)

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        """`act` waits for the reply, so the method that asked still has its turn."""
        if member := self._member:
            member.answered(self.line.view(run), call, reply)

    def computed(self, run: State, script: ev.ScriptRequested, result: ev.ScriptFinished) -> None:
        if member := self._member:
            member.computed(self.line.view(run), script, result)

    def observe(self, run: State, event: ev.Event) -> None:
        if isinstance(event, ev.CallAnswered):
            listeners: tuple[Policy | None, ...] = (self._member, self.router)
            for policy in filter(None, listeners):
                policy.observe(run, event)
        elif isinstance(event, ev.HintGiven | ev.SettingsChanged | ev.TaskChanged):
            self.fruitless = 0
            self._take_on(run)
        elif isinstance(event, ev.RunFinished) and self.ending:
            self.ending, self.overruled = None, True

    def _take_on(self, run: State) -> None:
        """Fit the methods, the router and the maximum to the settings and the task as they are now."""
        settings, maximum = run.settings, run.task.max_score
        self.progress.maximum = None if maximum is None else run.merit(maximum)
        self.line.staff(run, self.names(run))
        router = create(AdaptiveRouter, settings)
        assert isinstance(router, AdaptiveRouter)
        if len(settings.models) == 1 or settings.mixture == "adaptive":
            self.router = None
        elif self.router is None or self.router.options != router.options:
            self.router = router

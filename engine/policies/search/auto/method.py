"""`auto`: improve the best program, and in a stall try other approaches for as long as they could overtake it."""

from random import Random
from typing import ClassVar

import msgspec

from .....analysis.reading import Progress
from .....eventlog import events as ev
from ....prompts.calls import text_of
from ....prompts.templates import render
from ....registry import reads_prompts
from ....settings import Count
from ....state.state import INITIAL, ROOT, Candidate, State
from ...policy import Options
from ...routing.router import TACTIC
from ..method import Amount, SearchMethod, fresh_start
from . import stopping
from .line import LINE, Line
from .odds import Drafts, Rate

FIRST_MISSES = 2
"""Drafts are worth most while the climb is still ahead, so the first come early."""
FIRST_DRAFTS, LATER_DRAFTS = 8, 3
"""The most that one restart makes."""
MIN_CHANCE = 4
"""Steps without a gain that a new line is allowed."""
DRIFT, UNPROMPTED_DRIFT = 5, 10
"""Many changes that tie are dead code, which would pile up."""
MATES = 3


class AutoOptions(Options, frozen=True):
    restart_after: Amount = 8
    """The fewest candidates without a gain before a restart, but for the first, which only drafts. 0 is never."""
    drift_after: Amount | None = None
    """Candidates without a gain before a tie becomes the parent. By default 5, or 10 with `mutate`. 0 is never."""
    stop: bool = True
    """Whether to end the run when it is saturated or has no signal."""
    patience: Count | None = None
    """Candidates without a gain before it does. By default two thirds of the budget, within 100 to 300 for each
    model."""


class Auto(SearchMethod):
    name: ClassVar[str] = "auto"
    observes: ClassVar[tuple[type[ev.Event], ...]] = (ev.HintGiven, ev.SettingsChanged, ev.TaskChanged, ev.RunFinished)
    options: AutoOptions = AutoOptions()
    leader: Line | None = None
    """The line of the best program."""
    challenger: Line | None = None
    """The best of a restart's new lines, while it has its chance."""
    reserve: Line | None = None
    """The best of the first restart's new lines. It gets its chance only in the next, once the leader has stalled."""
    restarts: int = 0
    misses: int = 0
    """The leader's steps since it gained or was taken up again. Until the first restart, all that did not gain."""
    drafts_due: int = 0
    drafts: Drafts = msgspec.field(default_factory=Drafts)
    bugs: list[int] = []
    """Candidates that wait to be debugged."""
    fresh: Rate = msgspec.field(default_factory=lambda: Rate(3.2))
    debugged: Rate = msgspec.field(default_factory=lambda: Rate(2.6))

    progress: Progress = msgspec.field(default_factory=Progress)
    stall: int = 0
    """Paid candidates since the run's best improved, or the user gave it something new to go on."""
    ending: ev.SearchEnded | None = None
    overruled: bool = False
    """The user has resumed a run that it gave up on."""

    def notes(self, run: State) -> list[str]:
        return ["auto: restarts and debugging are off, as they need a model."] * (not run.settings.prompted)

    # Deciding

    def act(self, run: State, rng: Random) -> ev.Event | None:
        if ending := self._due_ending(run):
            if run.work:
                return None
            return ending if self.ending else ev.PolicyChanged(self.name, "stop", ending.reason, {"rule": ending.rule})
        leader, challenger = self.leader, self.challenger
        if leader is None or (run.settings.prompted and (self.drafts_due or self.bugs)):
            return None
        if challenger and (fault := self._why_give_up(run, challenger, leader)):
            reason = f"The line from candidate {challenger.root} {fault}, so the search returns to the best program."
            return ev.PolicyChanged(self.name, "return", reason)
        if not challenger and self._should_restart(run, leader):
            reason = f"{self.misses} changes to the best program gained nothing, so other approaches are tried."
            return ev.PolicyChanged(self.name, "restart", reason)
        return None

    def choose(self, run: State, rng: Random) -> ev.Choice | None:
        prompted = run.settings.prompted
        if self._due_ending(run):
            return None
        if prompted and self.bugs:
            bug = run.candidates[self.bugs[0]]
            reason = f"candidate {bug.id} was {bug.status}, and debugging has worked more often than new tries"
            return ev.Choice(operator="debug", parents=(bug.id,), reason=reason, tags=bug.tags)
        if self.leader is None:
            stuck = prompted and self.stall >= self.options.restart_after > 0 and len(run.candidates) % 2
            return self._draft(run, "nothing has a score yet") if stuck else fresh_start(run)
        if prompted and self.drafts_due:
            return self._draft(run, f"another approach, in restart {self.restarts}")
        line = self.challenger or self.leader
        cued = prompted and line.ambitious and run.settings.complexity_cue is None
        return ev.Choice(
            operator="improve",
            parents=(line.head,),
            context=() if prompted else tuple(each.id for each in run.top(MATES + 1) if each.id != line.head),
            memory=tuple(each for each in line.attempts[-run.settings.memory_size :] if _is_known(run, each)),
            cue=text_of(run, render(run, "auto-ambitious")) if cued else "",
            reason="the best program" if line is self.leader else f"the best of the line from candidate {line.root}",
            tags={LINE: line.root},
        )

    def _draft(self, run: State, reason: str) -> ev.Choice:
        """Its prompt lists the approaches tried: the earlier drafts, and the latest gains of the best program."""
        size = run.settings.memory_size
        tried = {*run.children.get(ROOT, [])[-size:], *run.improvements[-3:]}
        return ev.Choice(
            operator="draft", memory=tuple(each for each in sorted(tried) if _is_known(run, each)), reason=reason
        )

    def _should_restart(self, run: State, leader: Line) -> bool:
        """A line that took long to climb is given longer. With a planner, the other approaches are the planner's."""
        wait = self.options.restart_after
        if not wait or not run.settings.prompted or run.settings.planner:
            return False
        if self.misses < (max(wait, leader.patience) if self.restarts else min(wait, FIRST_MISSES)):
            return False
        return not any(_opens_line(run.candidates[each]) for each in run.work) and self.drafts.could_lead(leader)

    def _why_give_up(self, run: State, challenger: Line, leader: Line) -> str:
        if challenger.best + (leader.best - leader.first) < leader.best:
            return "is further behind than the best program has ever climbed"
        if not (challenger.attempts or run.settings.planner or self.drafts.could_lead(leader)):
            return "is as far behind as the other drafts"
        return "has stalled" if challenger.stall >= max(MIN_CHANCE, challenger.climb) else ""

    def _due_ending(self, run: State) -> ev.SearchEnded | None:
        if not self.options.stop:
            return None
        patient = self.overruled or self.stall < stopping.patience(run, self.options.patience)
        return stopping.at_maximum(run) or (None if patient else stopping.given_up(self.progress, self.stall))

    # Remembering

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        if change.change == "stop":
            self.ending = self._due_ending(run)
        elif change.change == "restart":
            self.drafts_due = LATER_DRAFTS if self.restarts else FIRST_DRAFTS
            self.restarts, self.misses = self.restarts + 1, 0
            self.challenger, self.reserve = self.reserve, None
        elif change.change == "return":
            self.challenger, self.misses = None, 0

    def chosen(self, run: State, candidate: Candidate, choice: ev.Choice) -> None:
        if candidate.operator == "debug":
            self.bugs = [each for each in self.bugs if each != candidate.parent]
        elif candidate.operator == "draft":
            self.drafts.made += 1
            self.drafts_due = max(0, self.drafts_due - 1)
        if line := self._line_of(candidate):
            line.chosen(candidate)

    def settled(self, run: State, candidate: Candidate) -> None:
        paid, line = run.is_paid(candidate), self._line_of(candidate)
        self._note_progress(run, candidate, paid)
        self._note_failure(run, candidate)
        if line and paid and candidate.operator != "debug":
            line.step()
            self.misses += line is self.leader
            before = None if candidate.parent is None else run.candidates[candidate.parent].score
            if candidate.score is not None and before is not None:
                self.drafts.add_edit(candidate.score - before)
        if candidate.score is not None:
            self._place(run, candidate, line)
        if self.drafts_due and self.leader and not self.drafts.could_lead(self.leader):
            self.drafts_due = 0

    def _place(self, run: State, candidate: Candidate, line: Line | None) -> None:
        """A new best leads, even if it comes from the tuner, the user, or a line that has been given up."""
        leader = self.leader
        leads = leader is None or candidate.id == run.best_id or leader.is_improved_by(run, candidate)
        if leader is None or (line is None and _opens_line(candidate)):
            line = Line.starting_at(run, candidate)
            if candidate.operator != INITIAL and TACTIC not in candidate.tags:
                self.drafts.add(line.best)
            if not leads:
                self._enter(line, waits=self.restarts == 1 and TACTIC not in candidate.tags)
        elif leads or (line and line.is_improved_by(run, candidate)):
            line = line or leader
            line.gain(run, candidate)
        elif line:
            usual = DRIFT if run.settings.prompted else UNPROMPTED_DRIFT
            line.miss(run, candidate, usual if self.options.drift_after is None else self.options.drift_after)
        if leads and run.is_paid(candidate):
            self.stall, self.ending = 0, None
            self.misses = 0 if self.restarts else max(0, self.misses - 1)
        if leads and line is not leader:
            self.leader, self.challenger = line, None

    def _enter(self, line: Line, waits: bool) -> None:
        if waits:
            self.reserve = max(self.reserve or line, line, key=lambda each: each.best)
        else:
            self.challenger = max(self.challenger or line, line, key=lambda each: each.best)

    def _note_progress(self, run: State, candidate: Candidate, paid: bool) -> None:
        maximum = run.task.max_score
        self.progress.maximum = None if maximum is None else run.merit(maximum)
        merit = None if candidate.score is None else run.merit(candidate.score)
        self.progress.add(
            candidate.status, merit, candidate.spread, initial=not paid, eligible=not candidate.passed_over
        )
        self.stall += paid

    def _note_failure(self, run: State, candidate: Candidate) -> None:
        """A bug gets one debug step, and only while that has been the surer way to a program that works."""
        if not reads_prompts(candidate.model):
            return
        (self.debugged if candidate.operator == "debug" else self.fresh).add(candidate)
        own = candidate.method == self.name and candidate.operator != "debug" and candidate.id not in run.children
        if own and candidate.buggy and self.debugged.share > self.fresh.share:
            self.bugs.append(candidate.id)

    def _line_of(self, candidate: Candidate) -> Line | None:
        root = candidate.tags.get(LINE)
        return next((each for each in (self.leader, self.challenger) if each and each.root == root), None)

    def observe(self, run: State, event: ev.Event) -> None:
        if not isinstance(event, ev.RunFinished):
            self.stall = 0
        elif self.ending:
            self.ending, self.overruled = None, True


def _opens_line(candidate: Candidate) -> bool:
    """A draft, a planner's idea, or the repair of a draft."""
    return LINE not in candidate.tags and (candidate.operator in ("draft", "debug") or TACTIC in candidate.tags)


def _is_known(run: State, number: int) -> bool:
    """Whether a model wrote it, and there is anything to tell of it yet."""
    candidate = run.candidates[number]
    return reads_prompts(candidate.model) and (candidate.plan is not None or candidate.status != "pending")

"""AdaEvolve: each island explores more as its gains fade, a bandit favours productive ones, and a guide ends stalls."""

from collections import Counter
from contextlib import suppress
from random import Random
from typing import ClassVar

import msgspec

from .....eventlog import events as ev
from ....prompts.calls import text_of
from ....prompts.templates import render
from ....state.state import INITIAL, Candidate, State
from ...policy import Action
from ...routing.router import TACTIC
from ..method import SearchMethod, fresh_start, is_gain
from .archive import FIRST_PRESET, PRESETS, Archive
from .island import AdaEvolveOptions, Island, next_island
from .tactics import Tactic, Tactics

SEED_PROGRAMS = 5
"""The best programs that a new island starts with."""


class Move(msgspec.Struct, frozen=True):
    source: int
    target: int
    candidates: list[int]


class Spawn(msgspec.Struct, frozen=True):
    island: int
    preset: str
    candidates: list[int]


class AdaEvolve(SearchMethod):
    name: ClassVar[str] = "adaevolve"
    options: AdaEvolveOptions = AdaEvolveOptions()
    islands: list[Island] = []
    tactics: Tactics = msgspec.field(default_factory=Tactics)
    best: float | None = None
    """A merit, so more is better."""
    open: dict[int, int] = {}
    """The island of each candidate that this method chose, until its verdict."""
    failures: list[int] = []
    """Candidates whose step is owed another try."""
    since_migration: int = 0
    unproductive: int = 0
    """Candidates since an island last improved or was spawned."""

    def __post_init__(self) -> None:
        self.islands = self.islands or [Island() for _ in range(self.options.islands)]

    def notes(self, run: State) -> list[str]:
        if not run.settings.prompted and self.options.stall:
            return ["AdaEvolve's tactics need a model to follow them, so they are off with `mutate` alone."]
        return []

    def act(self, run: State, rng: Random) -> Action | None:
        change = self.tactics.change(run, self.name, self.options) or self._spawn(run, rng) or self._migration()
        if change or run.best is None or not run.settings.prompted:
            return change
        return self.tactics.question(run, self.options)

    def choose(self, run: State, rng: Random) -> ev.Choice:
        options = self.options
        if run.best is None:
            return fresh_start(run)
        if run.settings.prompted and (tactic := self.tactics.next(options)):
            return self._follow(run, tactic, run.best.id, rng)
        failure = run.candidates[self.failures[0]] if self.failures else None
        number = int(failure.tags["island"]) if failure else next_island(self.islands, options.exploration, rng)
        island = self.islands[number]
        mode = island.mode(options, rng)
        parent = island.archive.parent(mode, rng)
        reason = f"{mode} on island {number}, whose chance of exploring is {island.intensity(options):.0%}"
        tags: ev.Tags = {"island": number, "mode": mode}
        if failure:
            tags["try"] = int(failure.tags.get("try", 1)) + 1
            reason += f"; try {tags['try']} of {options.tries}, as candidate {failure.id} was {failure.status}"
        return ev.Choice(
            operator="improve",
            parents=(parent,),
            context=_context(run, island, parent),
            memory=(failure.id,) if failure else (),
            cue="" if mode == "balanced" else text_of(run, render(run, f"adaevolve-{mode}")),
            reason=reason,
            tags=tags,
        )

    def chosen(self, run: State, candidate: Candidate, choice: ev.Choice) -> None:
        number = choice.tags.get("island")
        if "mode" not in choice.tags or not isinstance(number, int) or not 0 <= number < len(self.islands):
            return
        self.open[candidate.id] = number
        self.islands[number].visits += 1
        if tactic := self.tactics.find(choice.tags.get(TACTIC)):
            tactic.uses += 1
        if "try" in choice.tags:
            del self.failures[:1]

    def settled(self, run: State, candidate: Candidate) -> None:
        options = self.options
        merit = None if candidate.score is None else run.merit(candidate.score)
        own = self.open.pop(candidate.id, None)
        island = self.islands[candidate.id % len(self.islands) if own is None else own]
        gained = merit if _beats_merit(run, candidate, island.best) else None
        if own is not None:
            self.since_migration += 1
            self.unproductive = self.unproductive + 1 if gained is None else 0
            island.credit(gained, self.best, options.decay)
            self._note_outcome(candidate)
        island.step(gained, options.decay)
        if merit is not None:
            for each in self.islands:
                if each is island or not each.archive.members:
                    self._receive(run, each, [candidate.id])
        is_new_best = _beats_merit(run, candidate, self.best)
        if is_new_best:
            self.best = merit
        if candidate.operator != INITIAL:
            self.tactics.settled(candidate, is_new_best, options)

    def changed(self, run: State, change: ev.PolicyChanged) -> None:
        with suppress(msgspec.ValidationError, LookupError):  # It may be from a version with other islands.
            if change.change == "migration":
                self.since_migration = 0
                for move in msgspec.convert(change.detail["moves"], list[Move]):
                    self._receive(run, self.islands[move.target], move.candidates)
            elif change.change == "island":
                spawn = msgspec.convert(change.detail, Spawn)
                island = Island(Archive(spawn.preset))
                self._receive(run, island, spawn.candidates)
                island.signal = 0.0  # Its first programs are no gain of its own, and it is there to explore.
                self.islands, self.unproductive = [*self.islands, island], 0
            else:
                self.tactics.changed(change)

    def answered(self, run: State, call: ev.CallRequested, reply: str) -> None:
        self.tactics.guide.answered(call)
        self.tactics.answered(reply, self.options)

    def observe(self, run: State, event: ev.Event) -> None:
        self.tactics.guide.observe(event)

    def _follow(self, run: State, tactic: Tactic, best: int, rng: Random) -> ev.Choice:
        """It goes to an island that holds the best program, so that no other is credited with that one's lead."""
        homes = [number for number, island in enumerate(self.islands) if best in island.archive.members]
        number = rng.choice(homes or [0])
        return ev.Choice(
            operator="improve",
            parents=(best,),
            context=_context(run, self.islands[number], best),
            cue=tactic.cue(run),
            reason=f"use {tactic.uses + 1} of {self.options.tactic_uses} of tactic {tactic.number}, on the best",
            tags={"island": number, "mode": TACTIC, TACTIC: tactic.number},
        )

    def _note_outcome(self, candidate: Candidate) -> None:
        tried = candidate.tags.get("try", 1)
        if tactic := self.tactics.find(candidate.tags.get(TACTIC)):
            tactic.results.append(candidate.id)
        elif candidate.status not in ("scored", "discarded") and tried in range(self.options.tries):
            self.failures.append(candidate.id)

    def _receive(self, run: State, island: Island, candidates: list[int]) -> None:
        """Arrivals raise the island's best and its signal, and earn it nothing with the bandit."""
        for each in candidates:
            if (score := run.candidates[each].score) is not None:
                island.archive.offer(run, each, self.options.size)
                if _beats_merit(run, run.candidates[each], island.best):
                    island.step(run.merit(score), self.options.decay)

    def _migration(self) -> ev.PolicyChanged | None:
        if self.since_migration < self.options.migration_interval:
            return None
        moves = []
        for source, island in enumerate(self.islands):
            target = (source + 1) % len(self.islands)
            residents = self.islands[target].archive.members
            if migrants := [each for each in island.archive.members[: self.options.migrants] if each not in residents]:
                moves.append(Move(source, target, migrants))
        if not moves:
            return None
        sent = ", ".join(f"{len(move.candidates)} from island {move.source} to {move.target}" for move in moves)
        reason = f"After {self.since_migration} candidates, the best programs move on: {sent}."
        return ev.PolicyChanged(self.name, "migration", reason, {"moves": msgspec.to_builtins(moves)})

    def _spawn(self, run: State, rng: Random) -> ev.PolicyChanged | None:
        if self.unproductive < self.options.spawn_after or len(self.islands) >= self.options.max_islands:
            return None
        if not self.islands[-1].decayed_visits:  # With many in flight, the last one has had no chance yet.
            return None
        used = Counter(island.archive.preset for island in self.islands)
        presets = [name for name in PRESETS if name != FIRST_PRESET]
        preset = rng.choice([name for name in presets if used[name] == min(used[each] for each in presets)])
        spawn = Spawn(len(self.islands), preset, [each.id for each in run.top(SEED_PROGRAMS)])
        reason = f"No island improved in {self.unproductive} candidates, so island {spawn.island} ({preset}) is added."
        return ev.PolicyChanged(self.name, "island", reason, msgspec.to_builtins(spawn))


def _beats_merit(run: State, candidate: Candidate, merit: float | None) -> bool:
    return is_gain(run, candidate, None if merit is None else run.merit(merit))


def _context(run: State, island: Island, parent: int) -> tuple[int, ...]:
    """The best two of the run, and then the island's two least like the parent."""
    leaders = [each.id for each in run.top(3) if each.id != parent][:2]
    return tuple(dict.fromkeys([*leaders, *island.archive.unlike(parent, 2)]))

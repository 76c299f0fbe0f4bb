"""Evolution: generations of children, bred from a population by improvement and crossover."""

from bisect import insort
from random import Random
from typing import Annotated, ClassVar

from msgspec import Meta

from ....eventlog.events import Choice, PolicyChanged
from ...settings import Count, Share
from ...state.state import INITIAL, Candidate, State
from .method import Amount, fresh_start
from .migration import Move, migration, moves_of
from .repairs import RepairingMethod, RepairOptions
from .sampling import Entry, draw, mean_merit

POPULATION = 500
UNPROMPTED_POPULATION = 3
"""Most mutations change little, so a large population of them would blunt selection."""

Temperature = Annotated[float, Meta(gt=0)]


class EvolutionOptions(RepairOptions, frozen=True):
    children: Count = 5
    """Children in one generation."""
    islands: Annotated[int, Meta(ge=1, le=1000)] = 1
    """Separate populations."""
    population: Count | None = None
    """Programs on each island. By default 500, or 3 with `mutate`."""
    crossover: Share = 0.5
    """The share of crossovers."""
    temperature: Temperature | None = None
    """Select by softmax at this temperature, instead of in proportion to fitness."""
    final_temperature: Temperature | None = None
    """The temperature to end at."""
    cooling: Count = 100
    """Generations over which the temperature moves to the final one."""
    migration_interval: Amount = 0
    """Generations between resets of the worse half of the islands. 0 is never."""
    debug_depth: Amount = 10
    debug_seconds: Annotated[float, Meta(ge=0)] = 6 * 3600.0
    """Seconds of evaluation after which a bug is given up."""

    def __post_init__(self) -> None:
        if self.final_temperature is not None and self.temperature is None:
            raise ValueError("final_temperature needs a temperature to start from")


class Evolution(RepairingMethod):
    """A generation ends with every so many attempts, whichever they are, so no worker waits for a slow one."""

    name: ClassVar[str] = "evolution"
    options: EvolutionOptions = EvolutionOptions()
    islands: list[list[Entry]] = []
    """Each in rising order of merit."""
    means: list[float] = []
    attempts: int = 0
    offspring: list[tuple[int, Entry]] = []
    """This generation's scored children, each with its island."""
    migrated: int = 0
    """The generation of the last migration."""

    def __post_init__(self) -> None:
        self.islands = self.islands or [[] for _ in range(self.options.islands)]
        self.means = self.means or [0.0] * self.options.islands

    @property
    def generation(self) -> int:
        return self.attempts // self.options.children

    def capacity(self, run: State) -> int:
        return self.options.population or (POPULATION if run.settings.prompted else UNPROMPTED_POPULATION)

    def temperature(self, generation: int) -> float | None:
        first, last = self.options.temperature, self.options.final_temperature
        if first is None or last is None:
            return first
        progress = min(1.0, generation / self.options.cooling)
        return first * (1 - progress) + last * progress

    def choose(self, run: State, rng: Random) -> Choice:
        if repair := self.next_repair(run):
            return repair
        number = self.attempts + sum(each.chosen is not None for each in run.work.values())
        generation = number // self.options.children
        settled = sorted((self.means[index], index) for index, members in enumerate(self.islands) if members)
        if run.settings.prompted and not (generation and run.best):
            reason = "nothing has a score yet" if generation else "generation 0 is drafts"
            return Choice(operator="draft", reason=reason, tags={"island": number % len(self.islands)})
        if not settled:
            reason = "the best program, until the first generation ends"
            return Choice(operator="improve", parents=(run.best.id,), reason=reason) if run.best else fresh_start(run)
        temperature = self.temperature(generation)
        island = settled[draw(settled, rng, temperature)][1]
        members = self.islands[island]
        first = draw(members, rng, temperature)
        parents = [members[first][1]]
        if generation > 1 and len(members) > 1 and rng.random() < self.options.crossover:
            others = members[:first] + members[first + 1 :]
            parents.append(others[draw(others, rng, temperature)][1])
        return Choice(
            operator="crossover" if len(parents) > 1 else "improve",
            parents=tuple(parents),
            reason=f"generation {generation}, drawn by fitness from the {len(members)} on island {island}",
            tags={"island": island},
        )

    def gives_up(self, run: State, bug: Candidate) -> bool:
        seconds, step = 0.0, bug
        while step.operator == "debug" and step.parent is not None and step.method == self.name:
            seconds, step = seconds + step.seconds, run.candidates[step.parent]
        return seconds >= self.options.debug_seconds or super().gives_up(run, bug)

    def ended(self, run: State, candidate: Candidate) -> None:
        if candidate.score is not None:
            home = candidate.tags.get("island")
            island = (home if isinstance(home, int) else candidate.id) % len(self.islands)
            self.offspring.append((island, (run.merit(candidate.score), candidate.id)))
        self.attempts += candidate.operator != INITIAL
        if self.attempts % self.options.children == 0:
            self._admit(run)

    def _admit(self, run: State) -> None:
        """A child joins if it is up to its island's mean. Of equals, the oldest leaves first."""
        first_generation = self.generation <= 1
        joining = [
            (island, entry)
            for island, entry in self.offspring
            if first_generation or not self.islands[island] or entry[0] >= self.means[island]
        ]
        for island, entry in joining:
            insort(self.islands[island], entry)
        changed = {island for island, _ in joining}
        for island, members in enumerate(self.islands):
            if self.offspring and not members:
                members.append(max(entry for _, entry in self.offspring))
            elif island not in changed:
                continue
            del members[: -self.capacity(run)]
            self.means[island] = mean_merit(members)
        self.offspring = []

    def act(self, run: State, rng: Random) -> PolicyChanged | None:
        interval = self.options.migration_interval
        if not interval or self.generation < self.migrated + interval or len(self.islands) < 2 or not all(self.islands):
            return None
        worst_first = sorted(range(len(self.islands)), key=lambda island: (self.islands[island][-1][0], -island))
        losers, winners = worst_first[: len(worst_first) // 2], worst_first[len(worst_first) // 2 :]
        sources = {loser: rng.choice(winners) for loser in sorted(losers)}
        moves = [Move(source, loser, [self.islands[source][-1][1]]) for loser, source in sources.items()]
        restarts = "; ".join(f"island {move.target} restarts from the best of island {move.source}" for move in moves)
        return migration(
            self.name, f"the worse islands are reset after generation {self.generation}: {restarts}", moves
        )

    def changed(self, run: State, change: PolicyChanged) -> None:
        self.migrated = self.generation
        for move in moves_of(change, len(self.islands)):
            if founders := [entry for entry in self.islands[move.source] if entry[1] in move.candidates]:
                self.islands[move.target], self.means[move.target] = founders, mean_merit(founders)

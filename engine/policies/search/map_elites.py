"""MAP-Elites on islands: keep the best program of every kind, and let the best travel round a ring."""

from bisect import bisect_left
from collections import Counter
from random import Random
from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from ....eventlog.events import Choice, PolicyChanged, Warned
from ...settings import Count, Share
from ...state.state import INITIAL, Candidate, State
from ..policy import Options
from .features import BUILT_IN, Axis, Cell, Point, Shape, measure
from .islands import Island, Member
from .method import Amount, SearchMethod, fresh_start
from .migration import Move, migration, moves_of
from .sampling import draw

BINS = 10
ARCHIVE = 100
MIGRATION_INTERVAL = 50
# Most mutations change little, so a large archive would blunt selection, and lone islands would crawl.
UNPROMPTED_ARCHIVE = 3
UNPROMPTED_MIGRATION_INTERVAL = 10
FRESH_STARTS = 3
"""Children that an empty island gets before it borrows the best program."""
NEARBY = 2
"""Bins from the parent's cell within which inspirations are sought."""

Bins = Annotated[int, Meta(ge=1, le=10_000)]


class MapElitesOptions(Options, frozen=True):
    islands: Annotated[int, Meta(ge=1, le=1000)] = 5
    """Separate grids."""
    population: Count = 1000
    """Programs, shared equally among the islands."""
    archive: Count | None = None
    """How many of the run's best programs are exploited. By default 100, or 3 with `mutate`."""
    features: Annotated[tuple[str, ...], Meta(min_length=1)] = ("complexity", "diversity")
    """`complexity`, `diversity`, `score`, or any of the task's metrics."""
    bins: Bins | dict[str, Bins] = BINS
    """Cells along each feature, or by feature, as in `{"score": 4}`."""
    references: Count = 20
    """Programs that diversity is measured against."""
    explore: Share = 0.2
    """The share of parents that are any member of the island."""
    exploit: Share = 0.7
    """The share of parents from the archive. The rest are drawn in proportion to fitness."""
    top: Amount = 3
    """The island's best programs in each prompt."""
    inspirations: Amount = 2
    """Programs from nearby cells in each prompt."""
    migration_interval: Amount | None = None
    """Children on one island between migrations. By default 50, or 10 with `mutate`. 0 is never."""
    migration_rate: Share = 0.1
    """The share of an island that is copied to both neighbours."""


class MapElites(SearchMethod):
    name: ClassVar[str] = "map-elites"
    options: MapElitesOptions = MapElitesOptions()
    islands: list[Island] = []
    axes: list[Axis] = []
    references: dict[int, Shape] = {}
    migrated: int = 0
    """The largest count of generations at the last migration."""
    redrawn: int = 0

    def __post_init__(self) -> None:
        bins, features = self.options.bins, self.options.features
        self.islands = self.islands or [Island() for _ in range(self.options.islands)]
        self.axes = self.axes or [Axis(bins if isinstance(bins, int) else bins.get(each, BINS)) for each in features]

    def notes(self, run: State) -> list[str]:
        bins, features = self.options.bins, self.options.features
        unknown = [] if isinstance(bins, int) else [each for each in bins if each not in features]
        return [f"map-elites.bins names '{each}', but the features are {', '.join(features)}." for each in unknown]

    def choose(self, run: State, rng: Random) -> Choice:
        busy = Counter(self._home(run.candidates[each]) for each in run.work)
        index = min(range(len(self.islands)), key=lambda each: (busy[each], self.islands[each].generations))
        island = self.islands[index]
        if island.members:
            parent, how = self._parent(run, island, rng)
        elif run.best and (island.generations >= FRESH_STARTS or not run.settings.prompted):
            parent, how = run.best.id, "the run's best, as the island is empty"
        else:
            return replace(fresh_start(run), reason=f"island {index} is empty", tags={"island": index})
        return Choice(
            operator="improve",
            parents=(parent,),
            context=self._context(island, parent, rng) if island.members else (),
            reason=f"island {index}: {how}",
            tags={"island": index},
        )

    def _parent(self, run: State, island: Island, rng: Random) -> tuple[int, str]:
        options, order, luck = self.options, island.order, rng.random()
        if luck < options.explore:
            return -rng.choice(order)[1], "any member, to explore"
        if luck >= options.explore + options.exploit or not run.ranking:
            return -order[draw(order, rng)][1], "a member drawn by fitness"
        archive = options.archive or (ARCHIVE if run.settings.prompted else UNPROMPTED_ARCHIVE)
        first = bisect_left(order, run.rank(run.ranking[-min(archive, len(run.ranking))]))
        if first == len(order):
            return -order[-1][1], "its best, as it has no member in the archive"
        return -order[rng.randrange(first, len(order))][1], "a member of the archive, to exploit"

    def _context(self, island: Island, parent: int, rng: Random) -> tuple[int, ...]:
        """The island's top programs, then elites of cells near the parent's, then any members."""
        options, home = self.options, island.members[parent].cell
        shown = dict.fromkeys([parent, *island.top(options.top + 1)])
        shown = dict.fromkeys(list(shown)[: options.top + 1])
        wanted = min(len(shown) + options.inspirations, len(island.members))
        for _ in range(4 * min(options.inspirations, wanted)):
            if len(shown) < wanted:
                nearby = tuple(each + rng.randint(-NEARBY, NEARBY) for each in home)
                shown[island.elites.get(nearby, parent)] = None
        while len(shown) < wanted:
            shown[-rng.choice(island.order)[1]] = None
        return tuple(shown)[1:]

    def settled(self, run: State, candidate: Candidate) -> None:
        homes = self.islands if candidate.operator == INITIAL else [self.islands[self._home(candidate)]]
        homes[0].generations += candidate.operator != INITIAL
        if candidate.score is None:
            return
        if "diversity" in self.options.features and len(self.references) < self.options.references:
            self.references[candidate.id] = Shape.of(run.texts[candidate.code])
            self._measure_again(run)
        point = self._see(run, candidate)
        if any(axis.outgrown for axis in self.axes):
            self._redraw()
        member = Member(run.merit(candidate.score), point, self._cell(point))
        for island in homes:
            island.admit(candidate.id, replace(member), self._capacity)

    @property
    def _capacity(self) -> int:
        return max(1, self.options.population // len(self.islands))

    def _home(self, candidate: Candidate) -> int:
        """Another method's candidates are dealt out in turn."""
        home = candidate.tags.get("island")
        return (home if isinstance(home, int) else candidate.id) % len(self.islands)

    def _see(self, run: State, candidate: Candidate) -> Point:
        point = measure(run, candidate, self.options.features, self.references)
        for axis, value in zip(self.axes, point, strict=True):
            axis.see(value)
        return point

    def _measure_again(self, run: State) -> None:
        """Diversity means something else once its references have changed."""
        self.axes = [Axis(axis.bins) for axis in self.axes]
        for island in self.islands:
            for each, member in island.members.items():
                member.point = self._see(run, run.candidates[each])

    def _redraw(self) -> None:
        self.redrawn += 1
        for axis in self.axes:
            axis.drawn = axis.seen
        for island in self.islands:
            island.redraw(self._cell)

    def _cell(self, point: Point) -> Cell:
        return tuple(map(Axis.bin_of, self.axes, point))

    def act(self, run: State, rng: Random) -> PolicyChanged | Warned | None:
        if run.best is None:
            return None
        for feature, axis in zip(self.options.features, self.axes, strict=True):
            if axis.seen is None and f"feature {feature}" not in run.warnings:
                known = ", ".join(dict.fromkeys((*BUILT_IN[:3], *run.best.metrics)))
                text = f"No program has the metric '{feature}' yet, so it sorts none into cells. There are: {known}."
                return Warned(f"feature {feature}", text)
        interval = self.options.migration_interval
        if interval is None:
            interval = MIGRATION_INTERVAL if run.settings.prompted else UNPROMPTED_MIGRATION_INTERVAL
        if interval and len(self.islands) > 1 and self._generations >= self.migrated + interval:
            moves, waited = self._moves(), self._generations - self.migrated
            copies = sum(len(move.candidates) for move in moves)
            return migration(self.name, f"{copies} copies travel, after {waited} children on one island", moves)
        return None

    @property
    def _generations(self) -> int:
        return max([island.generations for island in self.islands])

    def _moves(self) -> list[Move]:
        """Each island's best, to both its neighbours. A migrant does not travel on."""
        count, moves = len(self.islands), []
        for source, island in enumerate(self.islands):
            best = island.top(max(1, int(self.options.migration_rate * len(island.members))))
            natives = [each for each in best if not island.members[each].migrant]
            for target in sorted({(source + 1) % count, (source - 1) % count}):
                if leavers := [each for each in natives if each not in self.islands[target].members]:
                    moves.append(Move(source, target, leavers))
        return moves

    def changed(self, run: State, change: PolicyChanged) -> None:
        self.migrated, islands = self._generations, self.islands
        arrivals = [
            (islands[move.target], each, replace(member, migrant=True))
            for move in moves_of(change, len(islands))
            for each in move.candidates
            if (member := islands[move.source].members.get(each))
        ]
        for island, each, member in arrivals:
            if each not in island.members:
                island.admit(each, member, self._capacity)

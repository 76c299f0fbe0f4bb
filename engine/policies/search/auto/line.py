"""A line of descent from one start, and the methods that work on it."""

from bisect import insort_left, insort_right
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from .....analysis.reading import Progress
from ....state.state import INITIAL, Candidate, State
from ....state.view import amended
from ...registry import built_in, create
from ..adaevolve.method import AdaEvolve
from ..best_of_n import BestOfN
from ..evolution import Evolution
from ..evox.method import EvoX
from ..greedy import Greedy
from ..map_elites import MapElites
from ..mcts import Mcts
from ..method import SearchMethod

METHOD, LINE = "method", "line"
"""The tags that say who chose a candidate, and for which line."""
LEADERS = 50


class Methods(msgspec.Struct, rename="kebab"):
    """A field for each, so that snapshots know their types."""

    best_of_n: BestOfN | None = None
    greedy: Greedy | None = None
    mcts: Mcts | None = None
    evolution: Evolution | None = None
    map_elites: MapElites | None = None
    adaevolve: AdaEvolve | None = None
    evox: EvoX | None = None

    def __iter__(self) -> Iterator[SearchMethod]:
        return filter(None, msgspec.structs.astuple(self))

    def named(self, name: str) -> SearchMethod | None:
        return next((each for each in self if each.name == name), None)


class Line(msgspec.Struct):
    number: int = 0
    leaders: list[int] = []
    """Its best candidates, worst first."""
    plateau: int | None = None
    """The best program when it began to drift: until the next gain, the later wins a tie."""
    methods: Methods = msgspec.field(default_factory=Methods)
    progress: Progress = msgspec.field(default_factory=Progress)

    def view(self, run: State) -> State:
        """The run as its methods see it: with no other line's candidates in the ranking."""
        return amended(run, ranking=self.leaders)

    def ties(self, run: State) -> int:
        """How many others have its best score."""
        scores = [run.candidates[each].score for each in self.leaders]
        return scores.count(scores[-1]) - 1 if scores else 0

    def staff(self, run: State, names: Sequence[str]) -> None:
        """Take on the methods that it lacks, or whose options have changed."""
        # The line does the exploring, so Best-of-N takes up each gain at once, unless the user says otherwise.
        eager = {BestOfN.name: {"top_k": True} | run.settings.options.get(BestOfN.name, {})}
        settings = replace(run.settings, options=run.settings.options | eager)
        for name in names:
            new, old = create(built_in(name), settings), self.methods.named(name)
            if old is None or old.options != new.options:
                setattr(self.methods, name.replace("-", "_"), new)
                for each in sorted(self.leaders):
                    new.settled(self.view(run), as_theirs(run.candidates[each]))

    def admit(self, run: State, candidate: Candidate) -> None:
        merit = None if candidate.score is None else run.merit(candidate.score)
        former = self.progress.best
        self.progress.add(candidate.status, merit, candidate.spread, initial=candidate.operator == INITIAL)
        if self.progress.best != former:
            self.plateau = None
        if merit is not None:
            insert = insort_left if self.plateau is None else insort_right
            insert(self.leaders, candidate.id, key=lambda each: run.rank(each)[0])
            del self.leaders[:-LEADERS]
        view, theirs = self.view(run), as_theirs(candidate)
        for method in self.methods:
            method.settled(view, theirs)


def as_theirs(candidate: Candidate) -> Candidate:
    """A method knows its own candidates by its name."""
    return replace(candidate, method=str(candidate.tags[METHOD])) if METHOD in candidate.tags else candidate

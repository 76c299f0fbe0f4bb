"""Monte Carlo tree search without rollouts: descend by upper confidence bounds, and expand."""

import math
from collections import Counter
from random import Random
from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from ....eventlog.events import Choice
from ...settings import Count
from ...state.state import ROOT, Candidate, State
from .method import fresh_start
from .repairs import RepairingMethod, RepairOptions
from .sampling import scaled
from .tree import Tree

LEADERS = 20
"""With `value = best`, values are scaled over this many of the top scores."""


class MctsOptions(RepairOptions, frozen=True):
    children: Count = 5
    """Attempts in one expansion."""
    exploration: Annotated[float, Meta(ge=0)] = 0.25
    """The weight of little-visited branches."""
    value: Literal["auto", "mean", "best"] = "auto"
    """What a branch is worth. `auto` is `mean`, or `best` with `mutate`, which may expand an inner node again."""
    depth: Annotated[int, Meta(ge=4)] = 16
    """A longer path is shortened in its middle."""


def upper_bound(value: float, visits: int, parent_visits: int, exploration: float) -> float:
    return value + exploration * math.sqrt(math.log(parent_visits) / visits)


class Mcts(RepairingMethod):
    name: ClassVar[str] = "mcts"
    options: MctsOptions = MctsOptions()
    tree: Tree = msgspec.field(default_factory=Tree)
    drafted: bool = False
    expansion: tuple[int, int] | None = None
    """The node being expanded, and how many of its attempts have begun."""

    def choose(self, run: State, rng: Random) -> Choice:
        if repair := self.next_repair(run):
            return repair
        can_draft = run.settings.prompted
        if self.expansion and (can_draft or self.expansion[0] != ROOT):
            return self._attempt(self.expansion[0], self.expansion[1] + 1, "")
        if can_draft and not (self.drafted and self.tree.nodes):
            return self._attempt(ROOT, 1, "")
        if not self.tree.nodes:
            return fresh_start(run)
        at = self.descend(run)
        return self._attempt(at, 1, f", which the descent reached after {self.tree.nodes[ROOT].visits} visits")

    def _attempt(self, at: int, number: int, why: str) -> Choice:
        return Choice(
            operator="draft" if at == ROOT else "improve",
            parents=() if at == ROOT else (at,),
            reason=f"child {number} of {self.options.children} of {'the root' if at == ROOT else f'node {at}'}{why}",
            tags={"child": number},
        )

    def by_best(self, run: State) -> bool:
        """Most mutations are worse than their parent, so their mean says little of a branch."""
        return not run.settings.prompted if self.options.value == "auto" else self.options.value == "best"

    def scale(self, run: State) -> tuple[float, float]:
        """The merits whose values are 0 and 1."""
        lowest = run.ranking[-min(LEADERS, len(run.ranking)) if self.by_best(run) else 0]
        return run.rank(lowest)[0], run.rank(run.ranking[-1])[0]

    def descend(self, run: State) -> int:
        """Attempts in flight count as visits, and a leaf that awaits its children is the last resort."""
        nodes, exploration, by_best = self.tree.nodes, self.options.exploration, self.by_best(run)
        low, high = self.scale(run)
        waiting = Counter(self._anchor(run, run.candidates[each]) for each in run.work)
        promised: Counter[int] = Counter()
        for anchor, count in waiting.items():
            promised.update(dict.fromkeys(self.tree.upward(anchor), count))

        def bound(merit: float, visits: int) -> float:
            return upper_bound(scaled(merit, low, high), visits, nodes[at].visits + promised[at], exploration)

        def appeal(child: int) -> tuple[bool, float]:
            node = nodes[child]
            free = by_best or bool(node.children) or child not in waiting
            return free, bound(node.best if by_best else node.mean, node.visits + promised[child])

        at = ROOT
        while (node := nodes[at]).children:
            child = max(node.children, key=appeal)
            if by_best and at != ROOT and bound(node.merit, 1 + node.attempts + waiting[at]) > appeal(child)[1]:
                break
            at = child
        return at

    def chosen(self, run: State, candidate: Candidate, choice: Choice) -> None:
        super().chosen(run, candidate, choice)
        if candidate.method == self.name and "after" not in choice.tags:
            begun = int(choice.tags.get("child", self.options.children))
            at = ROOT if candidate.parent is None else candidate.parent
            self.expansion = (at, begun) if begun < self.options.children else None
            self.drafted |= at == ROOT

    def ended(self, run: State, candidate: Candidate) -> None:
        tree, options, at = self.tree, self.options, self._anchor(run, candidate)
        self.drafted |= candidate.operator == "draft"
        if node := tree.nodes.get(at):
            node.attempts += 1
        if candidate.score is not None:
            tree.add(candidate.id, at, run.merit(candidate.score), options.depth, 2 * options.children)
        elif node and not node.children and node.attempts % options.children == 0 and run.ranking:
            # Otherwise a leaf whose children all fail would be chosen for ever.
            tree.back_up(at, run.rank(run.ranking[0])[0])

    def _anchor(self, run: State, candidate: Candidate) -> int:
        """The nearest ancestor in the tree. A debug chain has one outcome, so it needs no nodes of its own."""
        at = candidate.parent
        while at is not None and at not in self.tree.nodes:
            at = run.candidates[at].parent
        return ROOT if at is None else at

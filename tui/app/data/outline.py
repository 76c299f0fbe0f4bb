"""The search tree as rows. Its cost follows what is unfolded, not the size of the run.

A line of descent runs straight down one column, as in a graph of commits, and other branches step to the right.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ....engine.state.state import ROOT, Candidate, State

LONG_CHAIN = 6
"""Ancestors in a row, with nothing else to show, that fold into one."""
MAX_DEPTH = 10
"""Columns of branches. Those further left than this are not drawn."""


class Row(NamedTuple):
    candidate: int
    prefix: str = ""
    trunk: bool = False
    """It is of the best lineage."""
    folded: int = 0
    """How many of its children are not shown."""
    chain: tuple[int, ...] = ()
    """If the row stands for a folded chain: its members, of which `candidate` is the last."""


class Trunk:
    """The best candidate's ancestry, by depth. Following a new best costs only the part that differs."""

    def __init__(self) -> None:
        self.line: list[int] = []

    def holds(self, candidate: Candidate) -> bool:
        return candidate.depth < len(self.line) and self.line[candidate.depth] == candidate.id

    def follow(self, run: State) -> None:
        each, new = run.best, []
        while each and not self.holds(each):
            new.append(each.id)
            each = run.candidates[each.parents[0]] if each.parents else None
        self.line[each.depth + 1 if each else 0 :] = reversed(new)


def outline(run: State, trunk: Trunk, wanted: Iterable[int], closed: Collection[int] = ()) -> list[Row]:
    """The best candidate, the wanted ones and their ancestors, less whatever lies below a closed one."""
    trunk.follow(run)
    candidates, line = run.candidates, trunk.line
    kept = {each for each in (*line[-1:], *wanted) if each < len(candidates)}
    kept |= {each for each in closed if each < len(candidates) and trunk.holds(candidates[each])}
    shown = _children_shown(run, trunk, kept)
    stops = sorted(candidates[each].depth for each in shown if each != ROOT and trunk.holds(candidates[each]))

    def row(each: int, children: int = 1) -> Row:
        return Row(each, "", trunk.holds(candidates[each]), len(run.children.get(each, ())) - children)

    roots = sorted(shown[ROOT])
    hidden_roots = len(run.children.get(ROOT, ())) - len(roots)
    rows = [Row(ROOT, folded=hidden_roots)] * bool(hidden_roots)
    stack = _branches(roots, "", ends=True) if rows or len(roots) > 1 else [(each, "", "") for each in roots]
    while stack:
        each, prefix, column = stack.pop()
        chain, on_trunk = [], trunk.holds(candidates[each])
        if on_trunk:
            stop = stops[bisect_left(stops, candidates[each].depth)]
            chain, each = line[candidates[each].depth : stop], line[stop]
        while each not in kept and each not in closed and len(shown[each]) == 1:
            chain.append(each)
            each = shown[each][0]
        if len(chain) >= LONG_CHAIN:
            links = [row(chain[0]), Row(chain[-2], trunk=on_trunk, chain=tuple(chain[1:-1])), row(chain[-1])]
        else:
            links = [row(link) for link in chain]
        children = [] if each in closed else shown[each]
        for link in (*links, row(each, len(children))):
            rows.append(link._replace(prefix=prefix[-2 * MAX_DEPTH :]))
            prefix = column
        if children:
            first = children[0]
            # A mere leaf does not go on in the column, so that it reads as one of its siblings.
            goes_on = trunk.holds(candidates[first]) if on_trunk else bool(shown[first]) or len(children) == 1
            stack += [(first, column, column)] * goes_on
            stack += _branches(sorted(children[goes_on:]), column, ends=not goes_on)
    return rows


def _children_shown(run: State, trunk: Trunk, kept: set[int]) -> dict[int, list[int]]:
    """The first child is the heir, which goes on in its parent's column. Plain stretches of the trunk are left out."""
    shown = {ROOT: trunk.line[:1]}
    for each in sorted(kept, key=lambda each: (-run.candidates[each].depth, -each)):
        below: list[int] = []
        while each not in shown:
            candidate = run.candidates[each]
            if trunk.holds(candidate):
                shown[each] = trunk.line[candidate.depth + 1 : candidate.depth + 2]
            else:
                shown[each], below = below, [each]
                each = candidate.parents[0] if candidate.parents else ROOT
        shown[each] += below
    return shown


def _branches(children: list[int], column: str, ends: bool) -> list[tuple[int, str, str]]:
    """In the order of a stack."""
    column = column[-2 * MAX_DEPTH :]
    branches = [(each, column + "├─", column + "│ ") for each in reversed(children)]
    if ends and children:
        branches[0] = children[-1], column + "╰─", column + "  "
    return branches

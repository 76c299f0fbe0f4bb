"""The search tree as rows. Its cost follows what is in view and the depth of the tree, not the size of the run.

A line of descent runs straight down one column, as in a graph of commits, and other branches step to the right.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...engine.state import State

ROOT = -1
LONG_CHAIN = 6
"""Ancestors in a row, with nothing else to show, that fold into one."""
DEEPEST = 10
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


def outline(run: State, wanted: Iterable[int], closed: Collection[int] = ()) -> list[Row]:
    """The wanted candidates and their ancestors, less whatever lies below a closed one."""
    candidates, best = run.candidates, [each.id for each in run.top(1)]
    kept = {each for each in (*best, *wanted) if each < len(candidates)}
    shown: dict[int, list[int]] = {ROOT: []}
    _add_ancestries(run, shown, best)
    trunk = set(shown)
    _add_ancestries(run, shown, sorted(kept, key=lambda each: (-candidates[each].depth, -each)))

    rows: list[Row] = []
    hidden_roots = len(run.children.get(ROOT, ())) - len(shown[ROOT])
    if hidden_roots:
        rows.append(Row(ROOT, folded=hidden_roots))
    roots = sorted(shown[ROOT])
    stack = (
        [(each, "", "") for each in roots] if len(roots) < 2 and not hidden_roots else _branches(roots, "", ends=True)
    )
    while stack:
        each, prefix, column = stack.pop()
        chain = []
        while each not in kept and each not in closed and len(shown[each]) == 1:
            chain.append(each)
            each = shown[each][0]
        if len(chain) >= LONG_CHAIN:
            links = [_row(run, chain[0], 1, trunk), Row(chain[-2], trunk=each in trunk, chain=tuple(chain[1:-1]))]
            links.append(_row(run, chain[-1], 1, trunk))
        else:
            links = [_row(run, link, 1, trunk) for link in chain]
        children = [] if each in closed else shown[each]
        for row in (*links, _row(run, each, len(children), trunk)):
            rows.append(row._replace(prefix=prefix[-2 * DEEPEST :]))
            prefix = column
        if children:
            heir = children[0]
            # A mere leaf goes on in the column only if it is the best, so that the others read as siblings.
            goes_on = heir in trunk or (each not in trunk and (bool(shown[heir]) or len(children) == 1))
            if goes_on:
                stack.append((heir, column, column))
            stack += _branches(sorted(children[goes_on:]), column, ends=not goes_on)
    return rows


def _add_ancestries(run: State, shown: dict[int, list[int]], candidates: list[int]) -> None:
    """`shown` holds each candidate's children. The first to be added is its heir, which goes on in its column."""
    for each in candidates:
        below: list[int] = []
        while each not in shown:
            shown[each], below = below, [each]
            parents = run.candidates[each].parents
            each = parents[0] if parents else ROOT
        shown[each] += below


def _row(run: State, candidate: int, children_shown: int, trunk: set[int]) -> Row:
    return Row(candidate, "", candidate in trunk, len(run.children.get(candidate, ())) - children_shown)


def _branches(children: list[int], column: str, ends: bool) -> list[tuple[int, str, str]]:
    """In the order of a stack."""
    column = column[-2 * DEEPEST :]
    branches = [(each, column + "├─", column + "│ ") for each in reversed(children)]
    if ends and children:
        branches[0] = children[-1], column + "╰─", column + "  "
    return branches

"""The visits and values of MCTS, along the path that its next descent takes."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.mcts import Mcts
from ...engine.policies.search.sampling import scaled
from ...engine.policies.search.tree import Tree
from ...engine.state.state import ROOT, State
from ..text import counted, score
from .drawing import bar, remark, table


def panel(run: State, method: Mcts, width: int) -> RenderableType:
    nodes = method.tree.nodes
    if not (nodes and run.ranking):
        return remark("The tree is empty: nothing has a score yet.")
    goal, by_best, (low, high) = method.descend(run), method.by_best(run), method.scale(run)
    path = list(method.tree.upward(goal))[::-1]
    rows = table("Node", ">Score", ">Best" if by_best else ">Mean", ">Visits", "Value")
    for depth, each in _along(method.tree, path):
        node = nodes[each]
        worth = node.best if by_best else node.mean
        value = scaled(worth, low, high)
        sign = "▸" if each == goal else "▾" if each in path else "+" if node.children else "·"
        rows.add_row(
            f"{' ' * depth}{sign} #{each}",
            score(run.merit(node.merit)),
            score(run.merit(worth)),
            f"{node.visits:,}",
            Text.assemble(f"{value:.2f} ", bar(value, min(30, max(5, width - 68)))),
            style="bold" if each in path else "",
        )
    size = f"{counted(len(nodes) - 1, 'node')}, {counted(nodes[ROOT].visits, 'visit')}."
    return Group(Text(f"{size} The next descent (▾) ends at #{goal} (▸), at depth {len(path) - 1}."), rows)


def _along(tree: Tree, path: list[int]) -> Iterator[tuple[int, int]]:
    """Only nodes on the path are opened. They come after their siblings, so that rivals stand together."""
    for depth, at in enumerate(path):
        for child in sorted(tree.nodes[at].children, key=lambda each: (each in path, -tree.nodes[each].visits)):
            yield depth, child

"""The tree of MCTS. Its depth and width are bounded, so that a descent costs the same however long the run."""

from collections.abc import Iterator

import msgspec

from ...state.state import ROOT


class Node(msgspec.Struct, array_like=True):
    parent: int
    merit: float
    """Its own."""
    mean: float
    best: float
    """Of the merits that were backed up through it."""
    visits: int = 0
    attempts: int = 0
    """Those made from it that are over, fruitless ones too."""
    children: list[int] = []


class Tree(msgspec.Struct):
    nodes: dict[int, Node] = {}
    """Scored candidates, under an empty root."""

    def upward(self, at: int) -> Iterator[int]:
        """The node, its parent, and so on to the root."""
        while at != ROOT:
            yield at
            at = self.nodes[at].parent
        yield ROOT

    def add(self, child: int, parent: int, merit: float, depth: int, width: int) -> None:
        nodes = self.nodes
        if not nodes:
            nodes[ROOT] = Node(ROOT, merit, merit, merit)
        nodes[child] = Node(parent, merit, merit, merit)
        nodes[parent].children.append(child)
        path = self.back_up(child, merit)
        if len(path) > depth + 1:
            self._splice(path[len(path) // 2], width)
        if parent in nodes:
            self._prune(parent, width)

    def back_up(self, at: int, merit: float) -> list[int]:
        path = list(self.upward(at))
        for each in path:
            node = self.nodes[each]
            node.visits += 1
            node.mean += (merit - node.mean) / node.visits
            node.best = max(node.best, merit)
        return path

    def _splice(self, middle: int, width: int) -> None:
        """Shorten a path in its middle, which keeps both the first forks and the latest ones."""
        gone = self.nodes.pop(middle)
        heir = self.nodes[gone.parent]
        heir.children.remove(middle)
        heir.children += gone.children
        for child in gone.children:
            self.nodes[child].parent = gone.parent
        self._prune(gone.parent, width)

    def _prune(self, parent: int, width: int) -> None:
        children = self.nodes[parent].children
        while len(children) > width:
            doomed = [min(children, key=lambda each: (self.nodes[each].best, self.nodes[each].visits, each))]
            children.remove(doomed[0])
            while doomed:
                doomed += self.nodes.pop(doomed.pop()).children

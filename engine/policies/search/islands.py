"""One island of MAP-Elites: its members, and the elite that holds each cell."""

from bisect import bisect_left, insort
from collections.abc import Callable

import msgspec

from .features import Cell, Point
from .sampling import Entry


class Member(msgspec.Struct, array_like=True):
    merit: float
    point: Point
    cell: Cell
    migrant: bool = False


class Island(msgspec.Struct):
    members: dict[int, Member] = {}
    order: list[Entry] = []
    """Worst first. Ids are negated, so that the earlier wins a tie."""
    elites: dict[Cell, int] = {}
    generations: int = 0

    def top(self, count: int) -> list[int]:
        return [-each for _, each in self.order[: -count - 1 : -1]]

    def admit(self, newcomer: int, member: Member, capacity: int) -> None:
        """It takes its cell if that is empty or it is strictly better, and joins the island either way."""
        holder = self.elites.get(member.cell)
        if holder is not None and member.merit > self.members[holder].merit:
            self._remove(holder)
        self.members[newcomer] = member
        insort(self.order, (member.merit, -newcomer))
        self.elites.setdefault(member.cell, newcomer)
        while len(self.members) > capacity and (weakest := self._weakest(newcomer)) is not None:
            self._remove(weakest)

    def redraw(self, cell_of: Callable[[Point], Cell]) -> None:
        """An elite that now shares its cell with a better one stays as an ordinary member."""
        self.elites = {}
        for each in self.top(len(self.order)):
            member = self.members[each]
            member.cell = cell_of(member.point)
            self.elites.setdefault(member.cell, each)

    def _weakest(self, newcomer: int) -> int | None:
        """The worst that holds no cell, or else the worst that does. Never the best, and never the newcomer."""
        holder, spared = None, (newcomer, -self.order[-1][1])
        for _, negated in self.order:
            if (each := -negated) not in spared:
                if self.elites.get(self.members[each].cell) != each:
                    return each
                holder = each if holder is None else holder
        return holder

    def _remove(self, leaver: int) -> None:
        member = self.members.pop(leaver)
        del self.order[bisect_left(self.order, (member.merit, -leaver))]
        if self.elites.get(member.cell) == leaver:
            del self.elites[member.cell]

"""Putting the programs that a tool kept back in the order of their making."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from .model import Entry, Id


class StoredProgram(NamedTuple):
    """A program as a tool stores it. The ids that it names may be of programs that are gone."""

    entry: Entry
    may_be_copy: bool = False
    """Nothing says that a model wrote it, so it is a copy if an earlier program has the same code."""

    @property
    def age(self) -> tuple[float, bool, bool, str]:
        return self.entry.details.time or 0.0, self.entry.parent is not None, self.may_be_copy, str(self.entry.id)


def in_order(programs: Iterable[StoredProgram]) -> tuple[list[Entry], list[str]]:
    """The entries of a run, and notes on what could not be kept as it was."""
    originals, stands_for = _without_copies(sorted(programs, key=lambda each: each.age))
    entries: dict[Id, Entry] = {}

    def earlier(ids: Iterable[Id | None]) -> tuple[Id, ...]:
        found = (stands_for[each] for each in ids if each in stands_for)
        return tuple(dict.fromkeys(each for each in found if each in entries))

    for entry in _parents_first(originals, stands_for):
        parents = earlier((entry.parent, *entry.details.mates))
        details = replace(entry.details, mates=parents[1:], context=earlier(entry.details.context))
        if entry.parent is not None and not earlier([entry.parent]):
            tags = details.tags | {"lost_parent": entry.parent}
            details = replace(details, operator=details.operator or "improve", tags=tags)
        entries[entry.id] = replace(entry, parent=parents[0] if parents else None, details=details)
    copies = len(stands_for) - len(originals)
    orphans = sum("lost_parent" in each.details.tags for each in entries.values())
    notes = [
        *[f"Copies that the tool made for its islands, merged with their originals: {copies:,}."] * bool(copies),
        *[f"Candidates whose parent the tool did not keep, tagged `lost_parent`: {orphans:,}."] * bool(orphans),
    ]
    return list(entries.values()), notes


def _without_copies(programs: list[StoredProgram]) -> tuple[dict[Id | None, Entry], dict[Id | None, Id]]:
    """The originals, and the original that stands for each id. A copy takes the place of one that is gone."""
    originals: dict[Id | None, Entry] = {}
    stands_for: dict[Id | None, Id] = {}
    by_code: dict[str | None, Id] = {}
    for entry, may_be_copy in programs:
        twin = by_code.setdefault(entry.code, entry.id)
        if may_be_copy and twin != entry.id:
            parent = originals.get(stands_for.get(entry.parent))
            stands_for[entry.id] = parent.id if parent and parent.code == entry.code else twin
        else:
            originals[entry.id], stands_for[entry.id] = entry, entry.id
    return originals, stands_for


def _parents_first(originals: dict[Id | None, Entry], stands_for: dict[Id | None, Id]) -> Iterator[Entry]:
    """By time, except that clocks may not put a child before its parent."""
    waiting = dict(originals)
    for key in originals:
        line = []
        while key in waiting:
            line.append(waiting.pop(key))
            key = stands_for.get(line[-1].parent)
        yield from reversed(line)

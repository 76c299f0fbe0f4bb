"""Applying a program's change to a file that has been edited since: a three-way merge by lines."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ..programs.regions import split_lines
from ..prompts.diffs import Matcher

_Hunk = tuple[int, int, tuple[str, ...]]
"""The lines of the base from start to end, and those that replace them."""


class MergeConflict(Exception):
    def __init__(self, line: int) -> None:
        self.line = line
        """In the edited file, from 1."""


def merge(base: str, edited: str, program: str) -> str:
    """`edited`, with the change from `base` to `program`. It keeps its line ends and its byte order mark."""
    old, new, current = split_lines(base), split_lines(program), split_lines(edited)
    edits, bom = _hunks(old, current), "\ufeff" * edited.startswith("\ufeff")
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", edited.removeprefix(bom))
    ending = found[0] if (found := re.search(r"\r\n|\r|\n", edited)) else "\n"
    for start, end, added in reversed([hunk for hunk in _hunks(old, new) if hunk not in edits]):
        shift = sum(len(text) - (last - first) for first, last, text in edits if last < start)
        if any(first <= end and start <= last for first, last, _ in edits):
            raise MergeConflict(start + shift + 1)
        if start + shift == len(lines) and lines and not lines[-1].endswith(("\r", "\n")):
            lines[-1] += ending
        lines[start + shift : end + shift] = [line + ending for line in added]
    return bom + "".join(lines)


def merge_base(initial: str, later: Iterable[str], edited: str) -> str:
    """The version that `edited` came from: `initial`, or the furthest of the later ones whose changes it all has."""
    lines = split_lines(edited)
    start, now = _counted(split_lines(initial)), _counted(lines)
    base, furthest = initial, 0
    for version in later:
        if (own := split_lines(version)) == lines:
            return version
        way = _distance(start, counts := _counted(own))
        if way > furthest and way + _distance(counts, now) == _distance(start, now):
            base, furthest = version, way
    return base


def _hunks(old: Sequence[str], new: Sequence[str]) -> list[_Hunk]:
    opcodes = Matcher(old, new).get_opcodes()
    return [(start, end, tuple(new[first:last])) for kind, start, end, first, last in opcodes if kind != "equal"]


def _counted(lines: Iterable[str]) -> Counter[str]:
    return Counter(line for line in lines if line.strip())


def _distance(one: Counter[str], other: Counter[str]) -> int:
    return (one - other).total() + (other - one).total()

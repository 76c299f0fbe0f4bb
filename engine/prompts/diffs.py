"""The differences between two programs, in bounded time."""

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate

MAX_STEPS = 5_000_000
"""Comparisons of lines. That is a second or so, and far more than an ordinary edit of the longest program takes."""


class Matcher(SequenceMatcher[str]):
    """difflib takes cubic time at worst. Once its steps are spent, this counts what is left as replaced."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        places: dict[str, list[int]] = vars(self)["b2j"]
        self._steps_before = [0, *accumulate(1 + len(places.get(line, ())) for line in old)]
        self._steps_left = MAX_STEPS

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        steps = self._steps_before[-1 if ahi is None else ahi] - self._steps_before[alo]
        if steps > self._steps_left:
            return Match(alo, blo, 0)
        self._steps_left -= steps
        return super().find_longest_match(alo, ahi, blo, bhi)


def unified_diff(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str, context: int = 3) -> str:
    """As difflib writes it, which cannot be given a matcher. It is empty if the lines are the same."""
    hunks = list(_hunks(old, new, context))
    return "\n".join([f"--- {old_name}", f"+++ {new_name}", *hunks]) if hunks else ""


def _hunks(old: Sequence[str], new: Sequence[str], context: int) -> Iterator[str]:
    for group in Matcher(old, new).get_grouped_opcodes(context):
        yield f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@"
        for kind, old_from, old_to, new_from, new_to in group:
            yield from (f"{' ' if kind == 'equal' else '-'}{line}" for line in old[old_from:old_to])
            if kind != "equal":
                yield from (f"+{line}" for line in new[new_from:new_to])


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"

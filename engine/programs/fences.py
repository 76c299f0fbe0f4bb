"""Find a reply's fenced blocks, though a program may have fences of its own."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .statements import indentation

_FENCE = re.compile(r"(?P<lead>[^`~]*+)(?P<ticks>`{3,}+|~{3,}+) *+(?P<tag>[\w+#.-]*+)[^`]*")
_STRINGS = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_PYTHON = re.compile(rf"""#.*|(?P<opening>\"{{3}}|'{{3}})|{_STRINGS}""")
_OTHERS = re.compile(rf"""//.*|(?P<opening>(?<!\S)/\*|\"{{3}}|\bR"\(|\br#")|{_STRINGS}""")
_CLOSING = {"/*": "*/", 'R"(': ')"', 'r#"': '"#'}


class Fence(NamedTuple):
    tag: str
    lines: list[str]
    closed: bool


def take_fences(lines: list[str], prose_parent: Sequence[str] | None, python: bool) -> tuple[list[str], list[Fence]]:
    """The lines outside fences, and the fences. `prose_parent` is the parent, if the program is itself prose."""
    prose, fences, at = [], [], 0
    ticked = [number for number, line in enumerate(lines) if "```" in line or "~~~" in line]
    literals = _Literals(lines, _PYTHON if python else _OTHERS)
    nested = None if prose_parent is None else _Nested(lines, prose_parent)
    remaining = iter(ticked)
    for start in remaining:
        opening, line = _FENCE.fullmatch(lines[start]), lines[start]
        if not opening or (opening["lead"].strip() and not line.rstrip().endswith(opening["tag"] or "```")):
            continue  # backticks in the middle of a sentence
        prose += [*lines[at:start], opening["lead"]]
        ticks, margin, inner = opening["ticks"], indentation(line), nested or literals
        inner.begin(start + 1)
        ends = (n for n in remaining if not inner.holds(n, ticked[-1], ticks) and _ends(lines[n], ticks, margin))
        end = next(ends, len(lines))
        last = "".join(lines[end : end + 1]).rstrip().rstrip(ticks[0])  # code may run up to the closing fence
        code = [line.removeprefix(margin) for line in lines[start + 1 : end] + [last] * bool(last.strip())]
        if end < len(lines) or any(map(str.strip, code)):
            fences.append(Fence(opening["tag"].lower(), code, closed=end < len(lines)))
        at = end + 1
    return prose + lines[at:], fences


def _ends(line: str, ticks: str, margin: str) -> bool:
    code = line.rstrip().rstrip(ticks[0])
    deeper = not code.strip() and len(indentation(line)) >= len(margin) + 4
    in_comment = "#" in code or code.lstrip().startswith(("//", "*"))
    return line.rstrip().endswith(ticks) and not deeper and ticks not in code and not in_comment


class _Literals:
    """Follows the strings and comments of several lines in a fence's code."""

    def __init__(self, lines: list[str], tokens: re.Pattern[str]) -> None:
        self._lines, self._tokens = lines, tokens
        self._read, self._closing = 0, ""
        self._last: dict[str, int] = {}

    def begin(self, start: int) -> None:
        self._read, self._closing = start, ""

    def holds(self, at: int, last_fence: int, ticks: str) -> bool:
        """Whether a line lies in one that ends before the reply's last fence."""
        if at == last_fence:
            return False
        text, place = "\n".join(self._lines[self._read : at]), 0
        self._read = at
        while True:
            if self._closing:
                if (end := text.find(self._closing, place)) < 0:
                    break
                self._closing, place = "", end + len(self._closing)
            if not (token := self._tokens.search(text, place)):
                return False
            self._closing, place = _CLOSING.get(token["opening"], token["opening"] or ""), token.end()
        if self._closing not in self._last:
            holding = (number for number in range(last_fence) if self._closing in self._lines[number])
            self._last[self._closing] = max(holding, default=0)
        return self._last[self._closing] > at


class _Nested:
    """Follows the fences within a fence of prose. A bare one opens a block if the line above introduces it."""

    def __init__(self, lines: list[str], parent: Sequence[str]) -> None:
        self._lines, self._open = lines, False
        self._introductions = {above for above, line in pairwise(filter(str.strip, parent)) if _FENCE.fullmatch(line)}

    def begin(self, start: int) -> None:
        self._open = False

    def holds(self, at: int, last_fence: int, ticks: str) -> bool:
        line = self._lines[at].strip()
        if at == last_fence or (line == ticks and len(ticks) > 3):
            return False
        if not line.startswith(ticks):
            return True
        above = self._lines[at - 1] if self._lines[at - 1].strip() else self._lines[at - 2]
        opens = not self._open and (line != ticks or above.rstrip().endswith(":") or above in self._introductions)
        held, self._open = self._open or opens, opens
        return held

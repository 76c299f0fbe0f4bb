"""Whether programs really differ, once comments, layout and the names of variables are set aside."""

import re
from collections.abc import Iterable
from typing import Literal

import msgspec

REAL_SHARE = 0.15
REAL_TRIPLES = 40
"""Two programs really differ in that share of their triples of tokens, or in this many."""
MIN_KINDS = 3
COMPARED = 12
"""How many of the programs that share a score are read, to see whether they differ."""

_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
_CODE = rf"({_STRING}|\d[\w.]*|\w+|[=!<>]=|\S)"
_PYTHON = re.compile(rf"""#.*|(?<![^\n])[ \t]*+(?:\"\"\"(?s:.*?)(?:\"\"\"|\Z)|'''(?s:.*?)(?:'''|\Z))|{_CODE}""")
_OTHER = re.compile(rf"//.*|#[ \t].*|/\*(?s:.*?)(?:\*/|\Z)|{_CODE}")


class Variety(msgspec.Struct, frozen=True):
    compared: int
    distinct: int
    """Those that differ in more than comments, layout and names."""
    different: int
    """Those that differ in more than a small edit."""

    @property
    def kind(self) -> Literal["unknown", "copies", "near-copies", "different"]:
        if self.compared < MIN_KINDS:
            return "unknown"
        if self.distinct < MIN_KINDS:
            return "copies"
        return "near-copies" if self.different < MIN_KINDS else "different"


def variety(programs: Iterable[str], language: str = "python") -> Variety:
    shapes = [_shape(program, language) for program in programs]
    distinct = dict.fromkeys(shapes)
    kinds: list[set[tuple[str, str, str]]] = []
    for shape in distinct:
        padded = ("", "", *("_" if token.startswith("\0") else token for token in shape))
        triples = set(zip(padded, padded[1:], padded[2:], strict=False))
        if all(len(triples ^ other) >= min(REAL_TRIPLES, REAL_SHARE * len(triples | other)) for other in kinds):
            kinds.append(triples)
    return Variety(len(shapes), len(distinct), len(kinds))


def _shape(program: str, language: str) -> tuple[str, ...]:
    """Its tokens, with each name that it binds replaced by a number."""
    tokens = [token for token in (_PYTHON if language == "python" else _OTHER).findall(program) if token]
    numbers: dict[str, str] = {}
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token.isidentifier() and (after == "=" or before in ("def", "class", "for", "as")):
            numbers.setdefault(token, f"\0{len(numbers)}")
    return tuple(numbers.get(token, token) for token in tokens)

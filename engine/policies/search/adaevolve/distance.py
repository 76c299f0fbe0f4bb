"""How different two programs look. It reads text only, so it serves any language."""

import re
from functools import lru_cache
from typing import NamedTuple

from ....state.state import State

_TOKEN = re.compile(r"\w+")
_STRUCTURE = re.compile(
    r"\b(?:import|from|include|use|def|class|fn|func|function|struct)[ <\"]++[\w.]++"
    r"|(?<![\w.])[A-Za-z_]\w*+(?:\.\w++)++(?=\()"
    r"|\b(?:for|while|if|try|with|yield|lambda|match|switch)\b"
)


class Shape(NamedTuple):
    tokens: frozenset[str]
    structure: frozenset[str]
    """Imports, definitions, dotted calls and kinds of control flow."""
    length: int


@lru_cache(maxsize=256)
def shape_of(code: str) -> Shape:
    return Shape(frozenset(_TOKEN.findall(code)), frozenset(_STRUCTURE.findall(code)), len(code))


def distance(one: Shape, other: Shape) -> float:
    """From 0, for programs that look the same, to 1."""
    lengths = abs(one.length - other.length) / max(one.length, other.length, 1)
    return 0.5 * _jaccard(one.tokens, other.tokens) + 0.3 * _jaccard(one.structure, other.structure) + 0.2 * lengths


def distances(run: State, candidate: int, others: list[int]) -> list[float]:
    own, *shapes = (shape_of(run.texts[run.candidates[each].code]) for each in (candidate, *others))
    return [distance(own, shape) for shape in shapes]


def _jaccard(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return 1 - shared / (len(one) + len(other) - shared) if one or other else 0.0

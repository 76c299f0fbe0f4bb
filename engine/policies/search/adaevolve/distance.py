"""How different two programs look. It reads text only, so it serves any language."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from .....eventlog.events import TextId
from .....eventlog.texts import Texts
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


def shape_of(code: str) -> Shape:
    tokens, structure = zip(*map(_line_shape, code.split("\n")), strict=True)
    return Shape(frozenset().union(*tokens), frozenset().union(*structure), len(code))


@lru_cache(maxsize=2**14)
def _line_shape(line: str) -> tuple[frozenset[str], frozenset[str]]:
    """Related programs share most of their lines."""
    return frozenset(_TOKEN.findall(line)), frozenset(_STRUCTURE.findall(line))


@dataclass(frozen=True)
class _Program:
    """A cache key that stands for a text, which is then read only on a miss."""

    text: TextId | None
    texts: Texts = field(compare=False)


@lru_cache(maxsize=256)
def _stored_shape(program: _Program) -> Shape:
    return shape_of(program.texts[program.text])


def distance(one: Shape, other: Shape) -> float:
    """From 0, for programs that look the same, to 1."""
    lengths = abs(one.length - other.length) / max(one.length, other.length, 1)
    return 0.5 * _jaccard(one.tokens, other.tokens) + 0.3 * _jaccard(one.structure, other.structure) + 0.2 * lengths


def distances(run: State, candidate: int, others: list[int]) -> list[float]:
    texts, candidates = run.texts, run.candidates
    own, *shapes = (_stored_shape(_Program(candidates[each].code, texts)) for each in (candidate, *others))
    return [distance(own, shape) for shape in shapes]


def _jaccard(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return 1 - shared / (len(one) + len(other) - shared) if one or other else 0.0

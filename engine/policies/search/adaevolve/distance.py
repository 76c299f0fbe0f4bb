"""How different two programs look. It reads text only, so it serves any language."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache, reduce
from itertools import count
from operator import or_
from typing import NamedTuple

from .....eventlog.events import TextId
from ....state.state import State

VOCABULARY_LIFE = 1000
"""Calls of `distances` after which words are numbered anew, so that the bit sets stay short."""
_calls = count()

_TOKEN = re.compile(r"\w+")
_STRUCTURE = re.compile(
    r"\b(?:import|from|include|use|def|class|fn|func|function|struct)[ <\"]++[\w.]++"
    r"|(?<![\w.])[A-Za-z_]\w*+(?:\.\w++)++(?=\()"
    r"|\b(?:for|while|if|try|with|yield|lambda|match|switch)\b"
)


class Shape(NamedTuple):
    """Sets of words, as bits."""

    tokens: int
    structure: int
    """Imports, definitions, dotted calls and kinds of control flow."""
    length: int


class Vocabulary:
    """Gives each word a bit. Only the shapes of one vocabulary compare, and any gives the same distances."""

    def __init__(self) -> None:
        self._places: dict[str, int] = defaultdict(count().__next__)
        self._line = cache(self._read_line)  # Related programs share most of their lines.
        self.programs: dict[TextId | None, Shape] = {}

    def shape(self, code: str) -> Shape:
        tokens, structure = zip(*map(self._line, code.split("\n")), strict=True)
        return Shape(reduce(or_, tokens), reduce(or_, structure), len(code))

    def _read_line(self, line: str) -> tuple[int, int]:
        return self._bits(_TOKEN.findall(line)), self._bits(_STRUCTURE.findall(line))

    def _bits(self, words: Iterable[str]) -> int:
        return reduce(or_, (1 << self._places[word] for word in words), 0)


@lru_cache(maxsize=1)
def _vocabulary(generation: int) -> Vocabulary:
    return Vocabulary()


def distance(one: Shape, other: Shape) -> float:
    """From 0, for programs that look the same, to 1."""
    lengths = abs(one.length - other.length) / max(one.length, other.length, 1)
    return 0.5 * _jaccard(one.tokens, other.tokens) + 0.3 * _jaccard(one.structure, other.structure) + 0.2 * lengths


def distances(run: State, candidate: int, others: list[int]) -> list[float]:
    candidates = run.candidates
    vocabulary = _vocabulary(next(_calls) // VOCABULARY_LIFE)
    known = vocabulary.programs
    own, *shapes = (
        known.get(code) or known.setdefault(code, vocabulary.shape(run.texts[code]))
        for code in [candidates[each].code for each in (candidate, *others)]
    )
    return [distance(own, shape) for shape in shapes]


def _jaccard(one: int, other: int) -> float:
    return 1 - (one & other).bit_count() / (one | other).bit_count() if one or other else 0.0

"""The places in a program that a mutation can change, weighted by how likely a change is to help."""

import ast
import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from ...programs.regions import find_regions, join_lines, split_lines
from ...programs.statements import parse
from .roles import Place, Role, is_number, places

_LITERAL = re.compile(
    r"""
    (?://|\#(?!\s*define)|^[ ]*(?:!|--|%)).* | /\*(?s:.*?)(?:\*/|\Z)
    | "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.){0,80}+'
    | (?:(?<![\w.$])|(?<=\.\.)) (?!0\d)
      (?P<number> (?>\d++\.\d++ | \d++\.(?![.\w]) | \.\d++ | \d++) (?:[eE][-+]?\d++)?+ )
      (?= (?:[fFuUlL]{0,3} | _?[fiu]\d\d | d0) (?!\w) )
    """,
    re.VERBOSE | re.MULTILINE | re.ASCII,
)
_SWAPS = {
    "+": ("-",),
    "-": ("+",),
    "*": ("/", "+"),
    "/": ("*", "-"),
    "+=": ("-=",),
    "-=": ("+=",),
    "*=": ("/=",),
    "/=": ("*=",),
    "<": (">", "<="),
    "<=": (">=", "<"),
    ">": ("<", ">="),
    ">=": ("<=", ">"),
    "and": ("or",),
    "or": ("and",),
    "True": ("False",),
    "False": ("True",),
}
_TWINS = ("min max", "minimum maximum", "argmin argmax", "sin cos", "floor ceil", "any all", "mean median")
_CALL_SWAPS = {a: (b,) for twins in _TWINS for a, b in (twins.split(), twins.split()[::-1])}
_INTEGER_WEIGHTS = {Role.QUANTITY: 0.3, Role.UNKNOWN: 0.15, Role.COUNT: 0.05, Role.INDEX: 0.005}


class Change(NamedTuple):
    start: int
    end: int
    text: str


class Number(NamedTuple):
    start: int
    end: int
    value: int | float
    weight: float
    signed: bool
    """Whether it may change sign."""
    group: int
    """Equal for the numbers of one statement."""


class Operator(NamedTuple):
    start: int
    end: int
    swaps: tuple[str, ...]
    weight: float


class Expression(NamedTuple):
    start: int
    end: int
    place: Place
    operands: tuple[tuple[int, int], ...]
    """The spans of the parts that could stand in for it."""
    weight: float


@dataclass
class Sites:
    code: str
    is_python: bool = False
    numbers: list[Number] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    expressions: list[Expression] = field(default_factory=list)


@lru_cache(maxsize=64)
def find_sites(code: str) -> Sites:
    source = _Source(code)
    tree = parse(source.code)
    sites = Sites(source.code, is_python=tree is not None)
    if tree is None:
        sites.numbers = [number for number in _literals(source) if source.may_change(*number[:2])]
        return sites
    for place in places(tree):
        start, end = source.span(place.node)
        if is_number(place.node):
            if source.may_change(start, end):
                sites.numbers += _number(place, start, end, source.code[start:end])
                if isinstance(place.parent, ast.Return) and place.names:  # a stub that ignores its arguments
                    sites.expressions.append(Expression(start, end, place, (), place.weight))
            continue
        if place.role in (Role.QUANTITY, Role.UNKNOWN):
            sites.operators += [each for each in _operators(place, source) if source.may_change(*each[:2])]
        if place.role is Role.QUANTITY and source.may_change(start, end):
            sites.expressions += _expression(place, source, start, end)
    sites.numbers.sort()
    return sites


class _Source:
    def __init__(self, code: str) -> None:
        self.lines = split_lines(code)
        self.code = join_lines(self.lines)
        self.offsets = list(accumulate((len(line) + 1 for line in self.lines), initial=0))
        self.edges = [self.offsets[edge] for region in find_regions(code) for edge in region]

    def may_change(self, start: int, end: int) -> bool:
        edge = bisect_right(self.edges, start)
        return edge % 2 == 1 and end <= self.edges[edge]

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, number: int, column: int) -> int:
        line = self.lines[number - 1]  # the tree counts columns in bytes
        return self.offsets[number - 1] + (column if line.isascii() else bisect_right(_byte_ends(line), column))


@lru_cache(maxsize=16)
def _byte_ends(line: str) -> list[int]:
    return list(accumulate(len(character.encode()) for character in line))


def _float_weight(value: float) -> float:
    """Tolerances and stand-ins for infinity are rarely worth tuning."""
    return 1.0 if value == 0 or 1e-5 < abs(value) < 1e8 else 0.03


def _literals(source: _Source) -> Iterator[Number]:
    """The numbers of a program in any language, outside its comments and strings."""
    for found in _LITERAL.finditer(source.code):
        text, (start, end) = found["number"], found.span()
        if text is None or len(text) > 30 or not math.isfinite(float(text)):
            continue
        line = bisect_right(source.offsets, start)
        if text.isdigit():
            counts = int(text) < 2 or source.code[start - 1] in "[<" or source.code[end] == "]"
            yield Number(start, end, int(text), 0.02 if counts else 0.3, False, line)
        else:
            yield Number(start, end, float(text), _float_weight(float(text)), False, line)


def _number(place: Place, start: int, end: int, text: str) -> Iterator[Number]:
    value = ast.literal_eval(place.node)
    if abs(value) > 1e30 or not re.fullmatch(r"-?[\d_.eE+-]+", text):
        return
    weight = _float_weight(value) if isinstance(value, float) else _INTEGER_WEIGHTS[place.role]
    parent = place.parent
    # A minus sign would bind more loosely than ** or an attribute.
    tight = isinstance(parent, ast.Attribute) or isinstance(getattr(parent, "op", None), ast.Pow)
    signed = not tight and (isinstance(value, float) or place.role is Role.QUANTITY)
    yield Number(start, end, value, weight * place.weight, signed, place.statement)


def _operators(place: Place, source: _Source) -> Iterator[Operator]:
    node, weight = place.node, place.weight
    match node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right) if place.role is Role.QUANTITY:
            pass
        case ast.Compare(left, _, [right, *_]) | ast.BoolOp(_, [left, right, *_]):
            weight /= 3
        case ast.Constant(bool()):
            yield Operator(*source.span(node), _SWAPS[str(node.value)], weight / 3)
            return
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in _CALL_SWAPS:
            end = source.span(node.func)[1]
            yield Operator(end - len(name), end, _CALL_SWAPS[name], weight / 2)
            return
        case _:
            return
    start = source.span(left)[1]
    between = source.code[start : source.span(right)[0]]
    if (symbol := between.strip("() \t\n\\")) in _SWAPS:
        start += between.index(symbol)
        yield Operator(start, start + len(symbol), _SWAPS[symbol], weight)


def _expression(place: Place, source: _Source, start: int, end: int) -> Iterator[Expression]:
    node = place.node
    if not isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call | ast.Name | ast.Subscript):
        return
    parts: list[ast.expr] = []
    match node:
        case ast.BinOp(left, _, right):
            parts = [left, right]
        case ast.UnaryOp(_, only) | ast.Call(ast.Name("abs"), [only]):
            parts = [only]
    operands = tuple(source.span(part) for part in parts if not is_number(part))
    whole = isinstance(place.parent, ast.stmt)
    yield Expression(start, end, place, operands, place.weight * (2 if whole else 1))

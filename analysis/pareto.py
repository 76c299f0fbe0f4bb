"""Several objectives: how they are written, and which candidates no other beats on all of them."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from .judgement import Judge

_RELATIONS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}

Point = tuple[float, ...]
"""Merits, so more is better on each axis."""


class Objective(NamedTuple):
    metric: str
    judge: Judge

    @staticmethod
    @cache
    def parse(text: str) -> "Objective":
        found = re.fullmatch(r"\s*(\S.*?)\s*:\s*(min|max)(?:imi[sz]e)?\s*", text, re.I)
        if not found:
            raise ValueError(f"an objective is written NAME:min or NAME:max, not {text!r}")
        return Objective(found[1], Judge("minimize" if found[2].lower() == "min" else "maximize"))


class Requirement(NamedTuple):
    metric: str
    relation: str
    bound: float

    @staticmethod
    @cache
    def parse(text: str) -> "Requirement":
        found = re.fullmatch(
            r"\s*([^<>=\s][^<>=]*?)\s*([<>=]=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*", text, re.I
        )
        if not found or not math.isfinite(float(found[3])):
            raise ValueError(f'a requirement is written like "memory<=100", in quotes, not {text!r}')
        return Requirement(found[1], found[2], float(found[3]))

    def is_met(self, value: float) -> bool:
        return bool(_RELATIONS[self.relation](value, self.bound))

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound:.12g}"


def covers(one: Point, other: Point) -> bool:
    """At least as good on every axis, but for rounding."""
    return not any(map(Judge().improves, other, one))


def admit(front: dict[int, Point], candidate: int, point: Point) -> bool:
    """Add it, unless a member covers it, and drop those that it covers. Between equals the earlier stays."""
    if any(covers(member, point) for member in front.values()):
        return False
    for beaten in [each for each, member in front.items() if covers(point, member)]:
        del front[beaten]
    front[candidate] = point
    return True


def crowding(front: Mapping[int, Point]) -> dict[int, float]:
    """How much room each member has between its neighbours, summed over the axes. The ends count as the widest."""
    room = dict.fromkeys(front, 0.0)
    for axis in zip(*front.values(), strict=True):
        order: Sequence[tuple[float, int]] = sorted(zip((value / 2 for value in axis), front, strict=True))
        if span := order[-1][0] - order[0][0]:
            gaps = [(after[0] - before[0]) / span for before, after in zip(order, order[2:], strict=False)]
            for (_, member), gap in zip(order, (end := max(gaps, default=1.0), *gaps, end), strict=True):
                room[member] += gap
    return room

"""The constants of a program that are worth tuning, and how a point of the search is written into them."""

import math
from collections.abc import Sequence
from functools import lru_cache

from ..mutate.numbers import rewrite
from ..mutate.sites import Change, Number, find_sites

MAX_CONSTANTS = 24
MIN_WEIGHT = 0.1
"""It leaves out indexes, seeds, counts of iterations and tolerances."""
MIN_WHOLE = 3
"""A smaller whole number is nearly always part of a formula."""


@lru_cache(maxsize=4)
def constants_of(code: str) -> list[Number]:
    """Fractions before whole numbers, and each in the program's order."""
    numbers = [each for each in find_sites(code).numbers if each.weight >= MIN_WEIGHT and _is_tunable(each.value)]
    return sorted(numbers, key=lambda each: (-each.weight, each.value in (0, 1, 2), each.start))[:MAX_CONSTANTS]


def changes_at(constants: Sequence[Number], point: Sequence[float]) -> list[Change]:
    """A coordinate is the logarithm of a constant's factor, so that steps suit its size. A zero is moved instead."""
    values = (each.value * math.exp(step) if each.value else step for each, step in zip(constants, point, strict=True))
    changes = (rewrite(each, value) for each, value in zip(constants, values, strict=True))
    return sorted(change for change, each in zip(changes, constants, strict=True) if float(change.text) != each.value)


def _is_tunable(value: float) -> bool:
    return isinstance(value, float) or abs(value) >= MIN_WHOLE

"""Scaling and weighted draws that hold for negative and equal scores."""

import math
from collections.abc import Sequence
from random import Random

FLOOR = 0.01
"""The weight of the worst in a proportional draw, the best having 1."""

Entry = tuple[float, int]
"""A merit, and whose it is."""


def scaled(value: float, low: float, high: float) -> float:
    """Where `value` lies from `low` (0) to `high` (1). With no range, in the middle."""
    return min(1.0, max(0.0, (value - low) / (high - low))) if high > low else 0.5


def mean_merit(entries: Sequence[Entry]) -> float:
    """Of entries in rising order. Rounding never lifts it above the best."""
    return min(entries[-1][0], sum(merit for merit, _ in entries) / len(entries))


def draw(entries: Sequence[Entry], rng: Random, temperature: float | None = None) -> int:
    """An index into entries in rising order: in proportion to scaled merit, or by its softmax at a temperature.

    It draws evenly and accepts by weight, so that it need not visit every entry.
    """
    low, high = entries[0][0], entries[-1][0]
    top = scaled(high, low, high)
    while True:
        index = rng.randrange(len(entries))
        share = scaled(entries[index][0], low, high)
        weight = max(share / top, FLOOR) if temperature is None else math.exp((share - top) / temperature)
        if rng.random() < weight:
            return index

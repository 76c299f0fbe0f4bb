"""Which of a competition's training rows are held out, and for which split."""

import math
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from ..errors import InputError, unknown
from .tables import Table

MAX_CLASSES = 50

Splits = dict[int, str]
V = TypeVar("V", bound=Hashable)


def at_random(labels: list[tuple[str, ...]], shares: Mapping[str, float]) -> Splits:
    """Classes keep their proportions."""
    by_class = len(set(labels)) <= min(MAX_CLASSES, len(labels) // 10)
    rng = random.Random(0)
    splits: Splits = {}
    for rows in _rows_by(label if by_class else () for label in labels).values():
        rng.shuffle(rows)
        remaining = iter(rows[1:])  # Every class keeps a row to learn from.
        for name, share in shares.items():
            splits |= {i: name for _, i in zip(range(round(share * len(rows))), remaining, strict=False)}
    return splits


def by_group(train: Table, column: str, shares: Mapping[str, float]) -> Splits:
    """Rows with the same value stay together."""
    groups = list(_rows_by(cell.lower() for cell in _column(train, column)).values())
    random.Random(0).shuffle(groups)
    return _from_the_end(groups, shares)


def by_time(train: Table, column: str, shares: Mapping[str, float]) -> Splits:
    """The latest rows are for the test, and those before them for selection and then validation."""
    moments = _rows_by(_moment(cell, train) for cell in _column(train, column))
    return _from_the_end([moments[moment] for moment in sorted(moments)], shares)


def _from_the_end(groups: list[list[int]], shares: Mapping[str, float]) -> Splits:
    """Each split takes one group, and more while they bring it nearer to its share. One is left to learn from."""
    total = sum(map(len, groups))
    splits: Splits = {}
    wanted = [name for name in ("test", "selection", "validation") if name in shares]
    for place, name in enumerate(wanted):
        taken = 0
        while len(groups) > len(wanted) - place and (not taken or taken + len(groups[-1]) / 2 < shares[name] * total):
            taken += len(groups[-1])
            splits |= dict.fromkeys(groups.pop(), name)
    return splits


def _rows_by(values: Iterable[V]) -> dict[V, list[int]]:
    rows = defaultdict(list)
    for i, value in enumerate(values):
        rows[value].append(i)
    return rows


def _column(train: Table, name: str) -> Iterable[str]:
    key = name.strip().lower()
    if key not in train.keys:
        raise unknown("column", name, train.keys)
    return (row[key].strip() for row in train)


def _moment(cell: str, train: Table) -> float:
    with suppress(ValueError):
        if math.isfinite(float(cell)):
            return float(cell)
    try:
        # Without a day, as in 2024-01, it is the month's first.
        moment = datetime.fromisoformat(cell.replace("/", "-") + "-01" * (len(cell) == 7))
    except ValueError:
        raise InputError(f"{train.path}: the time {cell!r:.40} must be a number or like 2024-01-31 15:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

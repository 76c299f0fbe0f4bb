"""Split a competition's training data, so that a trusted checker has labels that no candidate can read.

Held-out rows move from the training table to the test table, where a candidate predicts them along
with the real test rows. Tables are streamed, so their size does not matter.
"""

import csv
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Literal

from ..errors import InputError

MAX_CLASSES = 50
_MAX_CELL_CHARS = 1 << 26

Row = dict[str, str]


class Table:
    """A CSV file whose rows are dicts by column name in lower case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header = [name.strip() for name in next(self._rows(), [])]
        self.keys = [name.lower() for name in self.header]
        if len(self.keys) < 2 and any(mark in "".join(self.keys) for mark in ";\t|"):
            raise InputError(f"{path} is not separated by commas. Save it as plain CSV.")
        if not self.keys or len(set(self.keys)) < len(self.keys):
            raise InputError(f"The first row of {path} must name each column once.")

    def __iter__(self) -> Iterator[Row]:
        for number, row in enumerate(self._rows()):
            if len(row) != len(self.keys):
                raise InputError(f"{self.path}: row {number} has {len(row)} values for {len(self.keys)} columns.")
            if number:
                yield dict(zip(self.keys, row, strict=True))

    def _rows(self) -> Iterator[list[str]]:
        csv.field_size_limit(_MAX_CELL_CHARS)
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                yield from (row for row in csv.reader(file) if "".join(row).strip())
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{self.path} is not a CSV file in UTF-8 ({error}). Save it as one.") from None


@dataclass(frozen=True)
class Competition:
    train: Table
    sample: Table
    test: Table | None = None
    answers: Table | None = None
    """The labels of the real test rows, if they are known."""
    label: Literal["anything", "a number", "0 or 1"] = "anything"
    """What the metric needs each label to be."""

    def __post_init__(self) -> None:
        ids = [row[self.id].strip() for row in self.sample]
        if len(self.sample.keys) < 2 or "" in self.sample.keys:
            raise InputError(f"The first row of {self.sample.path} must name an id, then each column to predict.")
        if "" in ids or len(set(ids)) < len(ids):
            raise InputError(f"The first column of {self.sample.path} must hold a different id for each row.")

    @property
    def id(self) -> str:
        return self.sample.keys[0]

    def labels(self, row: Row, table: Table) -> list[str]:
        """A row's true values, as the sample submission's columns."""
        wanted = self.sample.keys[1:]
        if wanted and all(key in row for key in wanted):
            values = [row[key].strip() for key in wanted]
        else:
            # One column names the class, and the submission has a column for each; or the target has another name.
            others = [key for key in row if key != self.id and key not in (self.test.keys if self.test else ())]
            classes = [key for key in others if row[key].strip().lower() in wanted]
            if len(wanted) > 1 and len(classes) == 1:
                values = [str(int(key == row[classes[0]].strip().lower())) for key in wanted]
            elif len(wanted) == len(others) == 1:
                values = [row[others[0]].strip()]
            else:
                raise InputError(
                    f"Cannot tell which columns of {table.path} are the labels. "
                    f"Name them as {self.sample.path.name} does: {', '.join(self.sample.header[1:8])}."
                )
        for value in values:
            if not self._suits(value) or not row.get(self.id, "absent").strip():
                needed = "" if self.label == "anything" else f" that is {self.label}"
                raise InputError(f"{table.path}: each row needs an id and a label{needed}: {[*row.values()]!r:.120}")
        return values

    def _suits(self, value: str) -> bool:
        if self.label == "anything" or value.lower() in ("true", "false"):
            return bool(value)
        try:
            return float(value) in (0, 1) if self.label == "0 or 1" else math.isfinite(float(value))
        except ValueError:
            return False


def split_competition(competition: Competition, shares: Mapping[str, float], folder: Path) -> dict[str, str]:
    """Write data/ and private/ in `folder`. Returns the new id of each row that left the training table."""
    train, sample, test, key = competition.train, competition.sample, competition.test, competition.id
    labels = [tuple(competition.labels(row, train)) for row in train]
    splits = _assign(labels, shares)
    test_ids = [row[key].strip() for row in sample]
    old_ids = [row.get(key, "").strip() for row in train]
    if test and key in test.keys and {row[key].strip() for row in test} != set(test_ids):
        raise InputError(f"{sample.path} and {test.path.name} must have the same values of {sample.header[0]}.")
    ids = _new_ids({i: old_ids[i] for i in splits}, test_ids)

    _write(folder / "data/train.csv", train, (row for i, row in enumerate(train) if i not in splits))
    if test:
        if absent := [name for name in test.header if name.lower() not in (*train.keys, key)]:
            raise InputError(f"{train.path} lacks the column {absent[0]}, which {test.path.name} has.")
        blank = dict.fromkeys(sample.keys[1:], "")
        moved = (row | blank | {key: ids[i]} for i, row in enumerate(train) if i in splits)
        _write(folder / "data/test.csv", test, chain((row | blank for row in test), moved))
    filler = next(iter(sample), dict.fromkeys(sample.keys, "0"))
    keys = chain(test_ids, ids.values())
    # One filler for all rows: a sample's own values may be a model's predictions, or even the labels.
    _write(folder / "data/sample_submission.csv", sample, (filler | {key: value} for value in keys))

    for name in shares:
        rows = ((ids[i], *labels[i]) for i in ids if splits[i] == name)
        _write(folder / f"private/{name}.csv", sample, (dict(zip(sample.keys, row, strict=True)) for row in rows))
    if answers := competition.answers:
        known = set(test_ids)
        if key not in answers.keys or not all(row[key].strip() in known for row in answers):
            raise InputError(f"Each {sample.header[0]} of {answers.path} must be in {sample.path.name}.")
        given = ((row[key].strip(), *competition.labels(row, answers)) for row in answers)
        _write(folder / "private/test.csv", sample, (dict(zip(sample.keys, row, strict=True)) for row in given))
    return {old_ids[i]: new for i, new in ids.items() if old_ids[i]}


def _assign(labels: list[tuple[str, ...]], shares: Mapping[str, float]) -> dict[int, str]:
    """The split of each held-out row. Classes keep their proportions."""
    by_class = len(set(labels)) <= min(MAX_CLASSES, len(labels) // 10)
    groups = defaultdict(list)
    for i, label in enumerate(labels):
        groups[label if by_class else ()].append(i)
    rng = random.Random(0)
    splits: dict[int, str] = {}
    for rows in groups.values():
        rng.shuffle(rows)
        remaining = iter(rows[1:])  # Every class keeps a row to learn from.
        for name, share in shares.items():
            splits |= {i: name for _, i in zip(range(round(share * len(rows))), remaining, strict=False)}
    if empty := shares.keys() - splits.values():
        raise InputError(f"{len(labels)} training rows are too few to hold some out for {min(empty)}.")
    return dict(sorted(splits.items()))


def _new_ids(old: dict[int, str], taken: list[str]) -> dict[int, str]:
    """Rows keep their ids, unless they have none or the test rows use the same."""
    if all(old.values()) and len({*old.values(), *taken}) == len(old) + len(set(taken)):
        return old
    if all(map(str.isdecimal, taken)):
        return dict(zip(old, map(str, count(max(map(int, taken), default=0) + 1)), strict=False))
    return {i: f"held-{i}" for i in old}


def _write(path: Path, like: Table, rows: Iterable[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(like.header)
        writer.writerows([row[key] for key in like.keys] for row in rows)

"""Split a competition's training data, so that a trusted checker has labels that no candidate can read.

Held-out rows move from the training table to the test table, where a candidate predicts them along
with the real test rows.
"""

import csv
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Literal

from ..errors import InputError
from .holding_out import Splits, at_random, by_group, by_time
from .tables import Row, Table, read_rows, separator_of

Label = Literal["anything", "a number", "0 or more", "0 or 1"]


@dataclass(frozen=True)
class Competition:
    train: Table
    sample: Table
    test: Table | None = None
    answers: Table | None = None
    """The labels of the real test rows, if they are known."""
    label: Label = "anything"
    """What the metric needs each label to be."""
    time: str | None = None
    """A column by which the latest rows are held out."""
    group: str | None = None
    """A column whose rows of one value are held out together."""

    def __post_init__(self) -> None:
        ids = [row[self.id].strip() for row in self.sample]
        if len(self.sample.keys) < 2 or "" in self.sample.keys:
            raise InputError(f"The first row of {self.sample.path} must name an id, then each column to predict.")
        if "" in ids or len(set(ids)) < len(ids):
            raise InputError(f"The first column of {self.sample.path} must hold a different id for each row.")
        if self.test and self.id not in self.test.keys and self.test.keys[0] in self.sample.keys:
            raise InputError(f"The first column of {self.sample.path} must be the id, as in {self.test.path.name}.")
        if len(self.train.keys) < 2:
            raise InputError(f"The first row of {self.train.path} must name its columns. Remove any title above it.")

    @property
    def id(self) -> str:
        return self.sample.keys[0]

    @cached_property
    def _features(self) -> set[str]:
        return {self.id, *(self.test.keys if self.test else ())}

    @cached_property
    def label_columns(self) -> set[str]:
        """Those of the training table that may be labels."""
        return {*self.sample.keys[1:]} & {*self.train.keys} or {*self.train.keys} - self._features

    def labels(self, row: Row, table: Table) -> list[str]:
        """A row's true values, as the sample submission's columns."""
        wanted = self.sample.keys[1:]
        if wanted and all(key in row for key in wanted):
            values = [row[key].strip() for key in wanted]
        else:
            # One column names the class, and the submission has a column for each; or the target has another name.
            others = [key for key in row if key not in self._features]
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
            number = float(value)
        except ValueError:
            return False
        if self.label == "0 or 1":
            return number in (0, 1)
        return abs(number) < 1e100 and (number >= 0 or self.label == "a number")


def split_competition(competition: Competition, shares: Mapping[str, float], folder: Path) -> dict[str, str]:
    """Write data/ and private/ in `folder`. Returns the new id of each row that left the training table."""
    train, sample, test, key = competition.train, competition.sample, competition.test, competition.id
    labels = [tuple(competition.labels(row, train)) for row in train]
    splits = _hold_out(competition, labels, shares)
    test_ids = [row[key].strip() for row in sample]
    old_ids = [row.get(key, "").strip() for row in train]
    if old_ids and old_ids[-1].lower() in ("total", "sum", "grand total") and old_ids[0].isdecimal():
        raise InputError(f"The last row of {train.path} is a total. Remove it.")
    if test and key in test.keys and {row[key].strip() for row in test} != set(test_ids):
        raise InputError(f"{sample.path} and {test.path.name} must have the same values of {sample.header[0]}.")
    ids = _new_ids({i: old_ids[i] for i in splits}, test_ids)

    _write(folder / "data/train.csv", train, (row for i, row in enumerate(train) if i not in splits))
    if test:
        shared = {*train.keys, key}
        if absent := [name for name in test.header if name.lower() not in shared]:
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


def copy_without_held_out(competition: Competition, path: Path, held_out: Collection[str], target: Path) -> bool:
    """Copy another table that has the labels, less the rows of those ids. False if the file is no such table."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        return False
    rows = read_rows(path, separator_of(path), errors="replace")
    names = {name.strip().lower() for name in next(rows, [])}
    if not (labels := sorted(names & competition.label_columns)):
        return False
    if competition.id not in names & {*competition.train.keys}:
        if sum(1 for _ in rows) != sum(1 for _ in competition.train):
            return False
        raise InputError(
            f"{path} has the column '{labels[0]}' for every training row, and no id by which to take the held-out "
            "rows out of it. Remove it."
        )
    table = Table(path)
    _write(target, table, (row for row in table if row[competition.id].strip() not in held_out))
    return True


def _hold_out(competition: Competition, labels: list[tuple[str, ...]], shares: Mapping[str, float]) -> Splits:
    if competition.time:
        splits = by_time(competition.train, competition.time, shares)
    elif competition.group:
        splits = by_group(competition.train, competition.group, shares)
    else:
        splits = at_random(labels, shares)
    if empty := shares.keys() - splits.values():
        column = competition.time or competition.group
        few = f"The values of {column}" if column else f"{len(labels)} training rows"
        raise InputError(f"{few} are too few to hold some out for {min(empty)}.")
    return dict(sorted(splits.items()))


def _new_ids(old: dict[int, str], taken: list[str]) -> dict[int, str]:
    """Rows keep their ids, unless they have none or the test rows use the same."""
    if all(old.values()) and len({*old.values(), *taken}) == len(old) + len(set(taken)):
        return old
    if all(each.isdecimal() and len(each) < 100 for each in taken):
        return dict(zip(old, map(str, count(max(map(int, taken), default=0) + 1)), strict=False))
    return {i: f"held-{i}" for i in old}


def _write(path: Path, like: Table, rows: Iterable[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerow(like.header)
        writer.writerows([row[key] for key in like.keys] for row in rows)

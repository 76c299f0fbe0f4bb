"""CSV files, as programs and spreadsheets save them. They are streamed, so their size does not matter."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from ..errors import InputError

MAX_VALUE_CHARS = 16_000_000
MISSING = ("", "na", "nan", "null")

Row = dict[str, str]

_SEPARATORS = ",;\t|"
_SPACES = " \u00a0\u202f"
_THOUSANDS = {",": f".{_SPACES}", ".": f",{_SPACES}"}
_NUMBERS = {
    mark: re.compile(rf"[-+]?(?:\d*+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})++)(?:[{mark}]\d++)?(?:[eE][-+]?\d+)?")
    for mark, thousands in _THOUSANDS.items()
}


def read_rows(path: Path, separator: str, errors: str = "strict") -> Iterator[list[str]]:
    """Each row that is not blank."""
    csv.field_size_limit(MAX_VALUE_CHARS)
    try:
        with path.open(encoding="utf-8-sig", errors=errors, newline="") as file:
            if not re.fullmatch(r"sep=.\s*", file.readline(8)):  # A line that tells Excel the separator.
                file.seek(0)
            for row in csv.reader(file, delimiter=separator):
                if "".join(row).strip():
                    yield row
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a CSV file in UTF-8 ({error}). Save it as one.") from None


def separator_of(path: Path) -> str:
    """The one that cuts the first rows most evenly, and then into the most columns."""

    def fit(separator: str) -> tuple[bool, int]:
        widths = map(len, read_rows(path, separator, errors="replace"))
        first = next(widths, 0)
        return first > 1 and all(width == first for width in islice(widths, 20)), first

    return max(_SEPARATORS, key=fit)


class Table:
    """A CSV file whose rows are dicts by column name in lower case, and whose numbers have decimal points."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._separator = separator_of(path)
        names = next(read_rows(path, self._separator), [])
        self._is_padded = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
        self.header = [name.strip() for name in names]
        while self.header and not self.header[-1]:
            self.header.pop()
        self.keys = [name.lower() for name in self.header]
        if not self.keys or len(set(self.keys)) < len(self.keys):
            raise InputError(f"The first row of {path} must name each column once.")

    def __iter__(self) -> Iterator[Row]:
        for row in self._rows():
            yield row | {key: plain(row[key]) for key, plain in self._conversions.items()}

    def _rows(self) -> Iterator[Row]:
        width = len(self.keys)
        for number, row in enumerate(islice(read_rows(self.path, self._separator), 1, None), 1):
            if len(row) < width or "".join(row[width:]).strip():
                hint = " Its first row must name the columns." * (number == 1)
                raise InputError(f"{self.path}: row {number} has {len(row)} values for {width} columns.{hint}")
            yield dict(zip(self.keys, map(str.strip, row) if self._is_padded else row, strict=False))

    @cached_property
    def _conversions(self) -> dict[str, Callable[[str], str]]:
        """For each column of numbers such as 1.234,5, what writes one as 1234.5."""
        if self._separator == ",":
            return {}
        marks, examples = self._decimal_marks()
        known = {mark for key in examples if len(marks[key]) == 1 for mark in marks[key]}
        usual = "," if self._separator == ";" else "."
        conversions = {}
        for key, example in examples.items():
            # 1,234 fits both marks. Then the other columns decide, or else the habit that goes with the separator.
            possible = marks[key] if len(marks[key]) < 2 else known or {usual} & set(example)
            if len(possible) != 1:
                raise InputError(
                    f"{self.path}: cannot tell whether {example} in the column '{key}' has a decimal mark or "
                    "a thousands mark. Save the file with commas between values, and numbers like 1234.5."
                )
            conversions[key] = _without_local_marks(*possible)
        return conversions

    def _decimal_marks(self) -> tuple[dict[str, set[str]], dict[str, str]]:
        """For each column of numbers with marks, the decimal marks that fit them all, and one such number."""
        marks: dict[str, set[str]] = defaultdict(lambda: set(_NUMBERS))
        examples: dict[str, str] = {}
        numeric = self.keys
        for row in self._rows():
            texts = set()
            for key in numeric:
                cell = row[key].strip()
                if cell.isdecimal() or cell.lower() in MISSING:
                    continue
                fitting = {mark for mark, number in _NUMBERS.items() if number.fullmatch(cell)}
                if not fitting:
                    texts.add(key)
                elif "," in cell or "." in cell:
                    marks[key] &= fitting
                    examples.setdefault(key, cell)
            numeric = [key for key in numeric if key not in texts] if texts else numeric
        return marks, {key: examples[key] for key in numeric if key in examples}


def _without_local_marks(mark: str) -> Callable[[str], str]:
    table = str.maketrans(mark, ".", _THOUSANDS[mark])
    return lambda cell: cell.translate(table)

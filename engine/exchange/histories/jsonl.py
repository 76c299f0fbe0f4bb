"""The history format: JSON Lines, one candidate a line."""

import gzip
import io
import math
import unicodedata
import zlib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec
from msgspec.structs import replace

from ...errors import InputError
from ...tasks.folder import relative_name
from .model import Details, Entry, Header, Id, RunHistory, Source, TaskInfo
from .values import MAX_ITEM, MAX_SOURCE, parse_json

MAX_LINES = 2_000_000
MAX_NAME = 200
MAX_LABEL = 10_000
"""For `task`, `generator` and `search`. A generator can be a whole command, and is stored with each candidate."""
EXTRAS = "evolog"
"""The field under which an export keeps what the format has no field for."""

_REQUIRED = ("run", "id", "parent", "score")
_KNOWN = frozenset((*_REQUIRED, "cases", "code", *Header.__struct_fields__, EXTRAS))
_DIRECTIONS = {"max": "maximize", "maximise": "maximize", "min": "minimize", "minimise": "minimize"}


class _Line(msgspec.Struct):
    score: float | None
    cases: tuple[float | None, ...] | None = None
    code: str | None = None
    evolog: Details | None = None


def read_history(path: Path) -> Source:
    runs: dict[str, _Run] = {}
    ignored: set[str] = set()
    for number, line in _numbered_lines(path):
        try:
            fields = _fields(line)
            name = validate_name(fields["run"], "run")
            if name not in runs:
                runs[name] = _Run(name, runs)
            runs[name].add(fields, number)
        except (ValueError, msgspec.ValidationError, InputError) as error:
            raise InputError(f"{path}, line {number}: {str(error).removesuffix('.')}. Nothing was imported.") from error
        ignored |= fields.keys() - _KNOWN
    if not runs:
        raise InputError(f"{path} is empty. A history has one JSON object a line, with {', '.join(_REQUIRED)}.")
    notes = [f"These fields are not part of the history format, and were left out: {', '.join(sorted(ignored)):.300}."]
    return Source("history", [run.history for run in runs.values()], notes * bool(ignored))


def history_objects(run: RunHistory) -> Iterator[dict[str, Any]]:
    header, task_info = msgspec.to_builtins(run.header), msgspec.to_builtins(run.task_info)
    for number, entry in enumerate(run.entries):
        line = {"run": run.name, "id": entry.id, "parent": entry.parent, "score": entry.score} | header
        extras = msgspec.to_builtins(entry.details) | ({} if number else task_info)
        optional = {"cases": entry.cases or None, "code": entry.code, EXTRAS: extras or None}
        yield line | {key: value for key, value in optional.items() if value is not None}


def _numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank."""
    try:
        with path.open("rb") as file:
            content = cast(BinaryIO, gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
            content.seek(MAX_SOURCE)
            if content.read(1):
                raise InputError(f"{path} holds more than {MAX_SOURCE:,} bytes of text. Split it by run.")
            content.seek(0)
            with io.TextIOWrapper(content, encoding="utf-8", errors="surrogateescape") as text:
                for number, line in enumerate(iter(lambda: text.readline(MAX_ITEM + 1), ""), 1):
                    if number > MAX_LINES:
                        raise InputError(f"{path} has more than {MAX_LINES:,} lines. Split it by run.")
                    if len(line) > MAX_ITEM:
                        raise InputError(f"{path}, line {number}: it has more than {MAX_ITEM:,} characters.")
                    # Files that were joined can have a byte order mark on any line.
                    if line := line.lstrip("\ufeff").strip():
                        yield number, line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file ({error}). Copy it again.") from error


def _fields(line: str) -> dict[str, Any]:
    try:
        line.encode()
    except UnicodeEncodeError:
        raise ValueError("it is not UTF-8 text. Save the history as UTF-8") from None
    value = None if line.startswith("[") or line == "{" else parse_json(line)
    if not isinstance(value, dict):
        raise ValueError("it is not a whole JSON object. A history has one on each line, and no list around them")
    fields = {key.strip().lower(): each for key, each in value.items()} | {
        key: value[key] for key in _KNOWN & value.keys()
    }
    if missing := [key for key in _REQUIRED if key not in fields]:
        hint = " (write null where there is none)" * bool({"parent", "score"} & set(missing))
        raise ValueError(f"it lacks {' and '.join(f'`{key}`' for key in missing)}{hint}")
    return fields


def _identifier(value: Any, field: str) -> Id:
    """A table with a null in a column of whole numbers writes them as 1.0, so that is the id 1."""
    if type(value) not in (int, float, str) or value == "":
        raise ValueError(f"`{field}` must be a number or a string that is not empty, not {_shown(value)}")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, int) and abs(value) < 2**63 else str(value)


def _name(value: Any, field: str) -> str:
    """Names that look the same are the same."""
    return unicodedata.normalize("NFC", str(_identifier(value, field))).strip()


def validate_name(value: Any, what: str) -> str:
    name = _name(value, what) if value != "" else ""
    if not name or not name.isprintable() or len(name) > MAX_NAME:
        raise InputError(f"`{what}` must be printable text of 1 to {MAX_NAME} characters.")
    return name


def _shown(value: Any) -> str:
    return f"{msgspec.json.encode(value).decode():.80}"


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _is_storable(value: float | str) -> bool:
    return isinstance(value, str) or (abs(value) < 2**63 if isinstance(value, int) else math.isfinite(value))


class _Run:
    """One run, as its lines come."""

    def __init__(self, name: str, everyone: dict[str, "_Run"]) -> None:
        self._everyone = everyone
        self.history = RunHistory(name, Header(), [])
        self._stated: dict[str, tuple[Any, int]] = {}
        """Each constant of the run, and the line that first gave it."""
        self._known: dict[str, tuple[Id, int]] = {}

    def add(self, fields: dict[str, Any], number: int) -> None:
        if isinstance(fields["score"], str):
            raise ValueError(f"`score` is the text {_shown(fields['score'])}. Write a number, or null for a failure")
        line, run = msgspec.convert(fields, _Line), self.history
        own, details = _identifier(fields["id"], "id"), line.evolog or Details()
        if str(own) in self._known:
            raise ValueError(f"run '{run.name}' has the id {_shown(own)} already, on line {self._known[str(own)][1]}")
        parent = None if fields["parent"] is None else self._earlier(fields["parent"], "parent")
        score, cases = _finite(line.score), line.cases or ()
        if math.inf in cases or -math.inf in cases:
            cases = tuple(map(_finite, cases))
        if cases and score is not None:
            self._is_new_constant("the number of `cases`", len(cases), number)
        self._read_header(fields, number)
        if line.evolog:
            details = self._validated(details, score)
            if not run.entries:
                run.task_info = msgspec.convert(fields[EXTRAS], TaskInfo)
                for name in run.task_info.programs:
                    relative_name(name)
        self._known[str(own)] = own, number
        run.entries.append(Entry(own, parent, score, cases, line.code, details))

    def _earlier(self, value: Any, field: str) -> Id:
        key = str(_identifier(value, field))
        if found := self._known.get(key):
            return found[0]
        holders = [name for name, run in self._everyone.items() if key in run._known]
        alike = get_close_matches(self.history.name, holders, n=1, cutoff=0)
        hint = f" Run '{alike[0]}' has that id: is `run` spelt the same on both lines?" if alike else ""
        raise ValueError(
            f"its `{field}`, {_shown(value)}, is not the id of an earlier line of run '{self.history.name}'."
            f"{hint} Put candidates in the order of their creation, and write null for no parent"
        )

    def _validated(self, details: Details, score: float | None) -> Details:
        if not all(map(_is_storable, (*details.metrics.values(), *details.hidden.values(), *details.tags.values()))):
            raise ValueError(f"a number in `{EXTRAS}` is out of range")
        # The score decides, so that an export whose scores were edited still holds together.
        fits = details.status != "pending" and (details.status == "scored") == (score is not None)
        return replace(
            details,
            status=details.status if fits else None,
            new_best=None if score is None else details.new_best,
            mates=tuple(self._earlier(each, "mates") for each in details.mates),
            context=tuple(self._earlier(each, "context") for each in details.context),
        )

    def _read_header(self, fields: dict[str, Any], number: int) -> None:
        for key in Header.__struct_fields__:
            if (value := fields.get(key)) in (None, "", math.inf, -math.inf):
                continue
            if key == "direction":
                value = _DIRECTIONS.get(spelt := str(value).strip().lower(), spelt)
                if value not in _DIRECTIONS.values():
                    raise ValueError(f"`direction` must be maximize or minimize, not {_shown(fields[key])}")
            elif key != "max_score":
                if not (value := _name(value, key)):
                    continue
                if len(value) > MAX_LABEL:
                    raise ValueError(f"`{key}` has more than {MAX_LABEL:,} characters")
            if self._is_new_constant(f"`{key}`", value, number):
                stated = msgspec.to_builtins(self.history.header) | {key: value}
                self.history.header = msgspec.convert(stated, Header)

    def _is_new_constant(self, what: str, value: Any, number: int) -> bool:
        first, line = self._stated.setdefault(what, (value, number))
        if first != value:
            raise ValueError(
                f"{what} is {_shown(value)} here and {_shown(first)} on line {line},"
                f" but must be constant in run '{self.history.name}'"
            )
        return line == number

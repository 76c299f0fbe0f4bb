"""Read another tool's YAML config, and keep track of the keys that were put to use."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from ...errors import InputError
from ..folder import read_text
from ..spec import MAX_NESTING

MAX_ITEMS = 20_000
MAX_WORD = 1000
_KEYS_IN_NOTE = 24
_NUMBER = re.compile(r"[-+]?\d[\da-fA-Fx_:.]*")

T = TypeVar("T")


class Config:
    """Values by dotted key. A key that is null counts as absent."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.values: dict[str, Any] = {}
        self._used: set[str] = set()
        self._parsed = _parse(path) if path else {}
        for key, value in _flatten(self._parsed, ""):
            if len(key) > MAX_WORD:
                raise InputError(f"{path} has a key of more than {MAX_WORD:,} characters.")
            if value is not None:
                self.values[key] = value

    def get(self, kind: type[T], *keys: str) -> T | None:
        """The value of the first of `keys` that is set."""
        self._used.update(keys)
        for key in keys:
            if key in self.values:
                try:
                    return msgspec.convert(self.values[key], kind, strict=False)
                except msgspec.ValidationError as error:
                    raise InputError(f"{self.path}: `{key}`: {error}.") from None
        return None

    def table(self, key: str) -> dict[str, Any]:
        """All that is under a key, as JSON would have it."""
        self._used.update(name for name in self.values if name.startswith(f"{key}."))
        found: Any = self._parsed
        for part in key.split("."):
            found = found.get(part) if isinstance(found, dict) else None
        try:
            return json.loads(json.dumps(found, default=str)) if isinstance(found, dict) else {}
        except TypeError:
            raise InputError(f"{self.path}: the keys under `{key}` must be text.") from None

    def notes(self) -> list[str]:
        unused = [key for key in self.values if key not in self._used]
        if not (unused and self.path):
            return []
        sections = {key.split(".")[0] for key in self._used & self.values.keys()}
        short = (key if key.split(".")[0] in sections or "." not in key else f"{key.split('.')[0]}.*" for key in unused)
        names = list(dict.fromkeys(short))
        more = f" and {len(names) - _KEYS_IN_NOTE} more" * (len(names) > _KEYS_IN_NOTE)
        return [f"These keys of {self.path.name} have no effect: {', '.join(names[:_KEYS_IN_NOTE])}{more}."]


def _parse(path: Path) -> Mapping[Any, Any]:
    text = read_text(path)
    try:
        excess = _excess(text)
        parsed = {} if excess else yaml.safe_load(text) or {}
    except yaml.MarkedYAMLError as error:
        # The offending line is not quoted: it may hold a key.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError):  # As in `!!int x`.
        raise InputError(f"{path} is not valid YAML: a character or a value cannot be read.") from None
    if excess:
        raise InputError(f"{path} has {excess}.")
    if not isinstance(parsed, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    return parsed


def _excess(text: str) -> str | None:
    """The limit that the text passes, if any. An alias counts as all that it repeats."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > MAX_WORD and _NUMBER.fullmatch(event.value):
                return f"a number of more than {MAX_WORD:,} characters"
            sizes[event.anchor] = 1 + len(event.value) // 100
            total += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                return f"a value that holds itself, and so is nested more than {MAX_NESTING} deep"
            total += sizes.get(event.anchor, 0)
        if len(opened) > MAX_NESTING:
            return f"values that are nested more than {MAX_NESTING} deep"
        if total > MAX_ITEMS:
            return f"more than {MAX_ITEMS:,} keys and values, with those that its aliases repeat"
    return None


def _flatten(table: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        is_table = isinstance(value, dict)
        yield f"{prefix}{key}", None if is_table else value
        if is_table:
            yield from _flatten(value, f"{prefix}{key}.")

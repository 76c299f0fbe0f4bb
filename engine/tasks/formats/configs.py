"""Read another tool's YAML config, and keep track of the keys that were put to use."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from ...errors import InputError
from ..folder import read_text

MAX_KEYS = 10_000
_KEYS_IN_NOTE = 24

T = TypeVar("T")


class Config:
    """Values by dotted key. A key that is null counts as absent."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.values: dict[str, Any] = {}
        self._used: set[str] = set()
        if path:
            for count, (key, value) in enumerate(_flatten(_parse(path), "")):
                if count > MAX_KEYS or key.count(".") > 16:
                    raise InputError(f"{path} has more than {MAX_KEYS:,} keys, or nests them more than 16 deep.")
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

    def table(self, prefix: str) -> dict[str, Any]:
        keys = [key for key in self.values if key.startswith(f"{prefix}.")]
        self._used.update(keys)
        return {key.removeprefix(f"{prefix}."): self.values[key] for key in keys}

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
    try:
        parsed = yaml.safe_load(read_text(path)) or {}
    except yaml.MarkedYAMLError as error:
        # The offending line is not quoted: it may hold a key.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError(f"{path} is not valid YAML, or is nested too deeply.") from None
    if not isinstance(parsed, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    return parsed


def _flatten(table: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        is_table = isinstance(value, dict)
        yield f"{prefix}{key}", None if is_table else value
        if is_table:
            yield from _flatten(value, f"{prefix}{key}.")

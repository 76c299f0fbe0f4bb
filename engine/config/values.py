"""The value of one setting: from what a user types to what the log can hold."""

import math
import re
from collections.abc import Iterator, ValuesView
from contextlib import suppress
from itertools import chain, islice
from typing import Any, Literal, get_args, get_origin

import msgspec

from ..errors import InputError
from ..models.model import ModelOptions
from ..models.secrets import redact
from ..settings import Settings

_PATHS = ("search", "python", "allow_read", "coder_read", "cluster", "cluster_ca", "cluster_cert", "cluster_key")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text",
    "array": "a list",
    "object": "a JSON object",
}

MAX_VALUE = 100_000
MAX_DEPTH = 16


class Typed(str):
    """A value from the command line, whose type is known only once its key is."""

    def readings(self) -> Iterator[Any]:
        word = self.strip().lower()
        if word in (words := {"none": None, "null": None, "true": True, "false": False, "yes": True, "no": False}):
            yield words[word]
        if word in ("none", "null"):
            yield from ([], {})
        for parse in (int, float, msgspec.json.decode):
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                yield parse(str(self))
        yield str(self)
        yield word
        parts = [part.strip() for part in self.split(",") if part.strip()]
        yield [next(Typed(part).readings()) for part in parts]
        yield parts


def parse_duration(text: str) -> float:
    """A number may lack its unit only if it stands alone: "1h30" could mean minutes or seconds."""
    number = r"((?>\d+\.?\d*|\.\d+))"
    if not re.fullmatch(rf"{number}|(?:{number}\s*[smhd]\s*)++", text.strip().lower()):
        raise InputError(f"{text!r:.80} is not a duration. Write it like 90s, 30m, 2h or 1h30m.")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(rf"{number}\s*([smhd]?)", text.lower()))


def convert(key: str, value: Any, field: str, struct: type[msgspec.Struct]) -> Any:
    """The first reading of the value that the field takes."""
    if field in ("max_time", "coder_seconds") and struct is Settings and _is_duration(value):
        value = parse_duration(value)
    declared = next(each.type for each in msgspec.structs.fields(struct) if each.name == field)
    readings = list(value.readings()) if isinstance(value, Typed) else [value, [value]]
    if field == "reasoning_effort" and str(value).strip().lower() == "none" and isinstance(value, Typed):
        readings = ["none"]  # The providers' word for no thinking. `null` unsets it.
    problems = []
    for reading in readings:
        _require_shallow(key, reading)
        try:
            converted = msgspec.to_builtins(msgspec.convert(reading, declared))
            if struct in (Settings, ModelOptions):  # Their checks of one field need no other.
                msgspec.convert({field: converted}, struct)
            _require_recordable(key, converted)
            return msgspec.json.decode(msgspec.json.encode(converted))
        except (ValueError, msgspec.ValidationError, OverflowError, TypeError) as error:
            problems.append(str(error))
    advice = re.sub(r"`(\w+)(?: \| null)?`", lambda found: _TYPE_WORDS.get(found[1], found[0]), problems[0])
    if get_origin(declared) is Literal:
        advice = f"choose from {', '.join(get_args(declared))}"
    is_secret = field.endswith(("url", "key_env", "extra")) or not isinstance(value, str)
    shown = "that value" if is_secret else f"{redact(value)!r:.80}"
    raise InputError(f"{key} cannot be {shown}: {advice.partition(', got')[0]}.")


def _levels(value: Any) -> Iterator[list[Any]]:
    """The value, then all that it holds, then all that those hold."""
    level = [value]
    while level:
        yield level
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in holders if isinstance(each, ValuesView | list | tuple) for item in each]


def _require_shallow(key: str, value: Any) -> None:
    if next(islice(_levels(value), MAX_DEPTH + 1, None), None):
        raise InputError(f"{key} is nested more than {MAX_DEPTH} deep.")


def _require_recordable(key: str, value: Any) -> None:
    """Settings go into the log as JSON, and into its snapshots as MessagePack."""
    parts = list(chain.from_iterable(_levels(value)))
    if not all(abs(each) < (2**63 if type(each) is int else math.inf) for each in parts if type(each) in (int, float)):
        raise ValueError("a number must be finite, and fit into 64 bits")
    if len(msgspec.json.encode(value).decode()) > MAX_VALUE:
        raise InputError(f"{key} has more than {MAX_VALUE:,} characters.")
    text = "\n".join(each for each in parts if isinstance(each, str))
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    if key not in _PATHS and redact(text) != text:
        raise InputError(
            f"Settings are recorded in the log, so {key} must not hold a key. Put that in an environment variable."
        )
    if key == "allow_env" and not all(re.fullmatch(r"[^=,\s]+", name) for name in value):
        raise InputError("--allow-env takes the name of one variable, without its value. Repeat it for more.")


def _is_duration(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() not in ("none", "null")


def best_reading(value: Any) -> Any:
    return next(value.readings()) if isinstance(value, Typed) else value

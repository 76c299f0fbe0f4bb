"""JSON as other programs write it: with NaN, lone surrogates and any depth."""

import json
import re
from typing import Any

from ...programs.languages import LANGUAGES

MAX_SOURCE = 2**32
"""Bytes of text in a history or a database, after decompression."""
MAX_ITEM = 2**26
"""Bytes in one of its lines or values, or in one program's file."""
MAX_CANDIDATES = 2_000_000
MAX_DEPTH = 100
MAX_LISTED = 100
"""Of a program's replies to one prompt, or of its inspirations. Each costs as much as the prompt."""

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(text: str) -> Any:
    """NaN and the infinities become None. A `ValueError` says what is wrong."""
    too_deep = ValueError(f"it is nested more than {MAX_DEPTH} deep")
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})") from error
    except RecursionError:
        raise too_deep from None
    if text.count("[") + text.count("{") > MAX_DEPTH and _is_deeper(value, MAX_DEPTH):
        raise too_deep
    if _SURROGATE.search(text):
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    return bool(level)


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_amount(value: Any, most: float = 1e11) -> float | None:
    """A time, a count or a cost, if the value can be one."""
    return float(value) if type(value) in (int, float) and 0 <= value <= most else None


def as_int(value: Any) -> int | None:
    found = as_amount(value)
    return None if found is None else int(found)


def as_texts(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(as_text, value)))[:MAX_LISTED] if isinstance(value, list) else ()


def embedded_json(text: Any) -> Any:
    """The JSON in a field or a column, or None. A tool's own notes are not worth refusing its run for."""
    try:
        return parse_json(as_text(text))
    except ValueError:
        return None


def program_name(language: str) -> str:
    spellings = {language.lower(), "." + language.lower().lstrip(".")}
    suffixes = [suffix for suffix, name in LANGUAGES.items() if spellings & {suffix, name}]
    return "program" + max(suffixes, key=lambda suffix: suffix[1:] == language, default=".txt")


def printable(name: str) -> str:
    """A folder's name as that of a run or a task."""
    return "".join(each if each.isprintable() else "?" for each in name).strip()[:150] or "imported"

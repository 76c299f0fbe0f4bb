"""JSON as other programs write it: with NaN, lone surrogates and any depth."""

import json
import re
from typing import Any

from ...programs.languages import LANGUAGES

MAX_SOURCE = 2**32
"""Bytes of text in a history, after decompression, or in a database."""
MAX_ITEM = 2**26
"""Bytes in one of its lines, or in one program's file."""
MAX_LISTED = 100
"""Of a program's replies to one prompt, or of its inspirations. Each costs as much as the prompt."""

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(text: str) -> Any:
    """NaN and the infinities become None. A `ValueError` says what is wrong."""
    try:
        value = json.loads(text, parse_constant=lambda _: None)
        has_surrogate = _SURROGATE.search(text)
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace")) if has_surrogate else value
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})") from error
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_amount(value: Any) -> float | None:
    """A time, a count or a cost, if the value can be one."""
    return float(value) if type(value) in (int, float) and 0 <= value <= 1e11 else None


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

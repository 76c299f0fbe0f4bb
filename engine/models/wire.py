"""Read what servers send, trusting none of it to have the documented shape."""

import json
import math
from typing import Any

import msgspec


def decode(text: str | bytes) -> Any:
    """JSON data, or None."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    try:  # slower, but it takes half a surrogate pair and bytes that are not UTF-8
        return json.loads(text if isinstance(text, str) else text.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def dig(data: Any, *path: str | int) -> Any:
    for step in path:
        if type(data) is dict:
            data = data.get(step)
        elif type(data) is list and type(step) is int and step < len(data):
            data = data[step]
        else:
            return None
    return data


def text_at(data: Any, *path: str | int) -> str:
    value = dig(data, *path)
    return value if isinstance(value, str) else ""


def list_at(data: Any, *path: str | int) -> list[Any]:
    value = dig(data, *path)
    return value if isinstance(value, list) else []


def amount_at(data: Any, *path: str | int) -> float | None:
    value = dig(data, *path)
    return float(value) if type(value) in (int, float) and 0 <= value < 1e12 else None


def count_at(data: Any, *path: str | int) -> int | None:
    amount = amount_at(data, *path)
    return None if amount is None else math.ceil(amount)

"""Read what servers send, trusting none of it to have the documented shape."""

import json
import math
from typing import Any


def decode(text: str) -> Any:
    """JSON data, or None."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def dig(data: Any, *path: str | int) -> Any:
    for step in path:
        try:
            data = None if isinstance(data, str) else data[step]
        except (LookupError, TypeError):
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

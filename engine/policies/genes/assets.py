"""The Gene Evolution Protocol's assets as JSON, and their content hashes."""

import hashlib
import json
import math
import re
from typing import Any

import rfc8785

Asset = dict[str, Any]

EVOLVER_SCHEMA = "1.6.0"
MAX_DEPTH = 64
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_SURROGATE = re.compile("[\ud800-\udfff]")


def asset_id(asset: Asset) -> str:
    content = canonical({key: value for key, value in asset.items() if key != "asset_id"})
    return "sha256:" + hashlib.sha256(content.encode()).hexdigest()


def with_asset_id(asset: Asset) -> Asset:
    return asset | {"asset_id": asset_id(asset)}


def canonical(value: Any, depth: int = 0) -> str:
    """RFC 8785, except that it takes what JavaScript does: lone surrogates, huge integers and NaN."""
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
        return "{" + ",".join(f"{encode(key)}:{canonical(value[key], depth + 1)}" for key in keys) + "}"
    if isinstance(value, list):
        return "[" + ",".join(canonical(each, depth + 1) for each in value) + "]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return rfc8785.dumps(_finite(str(value))).decode()
    return encode(value)


def encode(value: Any, indent: int | None = None) -> str:
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False, indent=indent))


def decode(text: str) -> Any:
    try:
        return json.loads(text, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def stored(text: str) -> Asset:
    """An asset in a log, which someone else may have made."""
    if not isinstance(asset := decode(text), dict) or not isinstance(asset.get("id"), str):
        raise ValueError("its text is no asset")
    return asset


def _finite(number: str) -> float | None:
    return value if math.isfinite(value := float(number)) else None

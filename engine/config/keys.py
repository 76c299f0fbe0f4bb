"""The dotted keys that name settings."""

from collections.abc import Mapping
from typing import Any

from ..policies.registry import BUILT_IN


def canonical(key: str) -> str:
    """One spelling for each key, so that code can ask whether it was given. Names within it keep their own."""
    section, dot, field = key.strip().rpartition(".")
    head, inner_dot, name = section.partition(".")
    if head == "task":
        return key.strip()
    if head.lower() == "model":
        section = f"model{inner_dot}{name}"
    return section + ("_" if section == "coder" else dot) + field.lower().replace("-", "_")


def slug(policy: str) -> str:
    return policy.lower().replace("_", "-")


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A model's `extra` and a policy's option stay whole, though they may be tables."""
    flat: dict[str, Any] = {}
    of_policy = slug(prefix.removeprefix("options.").removesuffix(".")) in BUILT_IN
    for key, value in table.items():
        is_section = isinstance(value, dict) and key != "extra" and not of_policy
        flat |= dotted(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat

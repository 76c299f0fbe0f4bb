"""Calls a strategy inside the sandbox. It is sent as text, with `SOURCE` set, and the engine trusts none of it."""

from __future__ import annotations

import copy
import json
import linecache
import random
import sys
import types
from typing import Any

SOURCE = ""
MAX_PICK_LENGTH = 1000


def draw(cases: list[dict[str, Any]]) -> list[list[Any]]:
    linecache.cache["strategy.py"] = (len(SOURCE), None, SOURCE.splitlines(keepends=True), "strategy.py")
    module = sys.modules["strategy"] = types.ModuleType("strategy")
    exec(compile(SOURCE, "strategy.py", "exec"), vars(module))
    rng = random.Random(random.getrandbits(64))
    return [[_pick(module.select, case, rng) for _ in range(case["count"])] for case in cases]


def _pick(select: Any, case: dict[str, Any], rng: random.Random) -> Any:
    """Each call gets its own copy, in which the earlier picks of the batch count as uses."""
    pick = select(copy.deepcopy(case["population"]), copy.deepcopy(case["history"]), rng)
    text = json.dumps(pick, default=_plain, allow_nan=False)
    if len(text) > MAX_PICK_LENGTH:
        raise ValueError("select must return ids, and not whole members")
    pick = json.loads(text)
    for member in case["population"]:
        member["uses"] += isinstance(pick, dict) and pick.get("parent") == member["id"]
    return pick


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)

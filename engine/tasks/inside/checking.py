"""Calls the functions of a native task's checker."""

from __future__ import annotations

import importlib.util
import json
import random
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def load_only(checker: str) -> None:
    if not callable(getattr(_load(checker), "check", None)):
        raise NameError(f"{checker} must define check(answer)")


def make_instance(checker: str, case: int, parameters: dict[str, Any]) -> dict[str, Any]:
    """A case's `instance` and `reference`, of those that the checker defines."""
    module = _load(checker)
    made: dict[str, Any] = {}
    for name in ("instance", "reference"):
        function = getattr(module, name, None)
        if not callable(function):
            break
        made[name] = function(**_asked_for(function, 0, {**parameters, **made, "case": case}))
    return made


def judge(
    checker: str, function: str, cases: list[list[Any]], parameters: dict[str, Any], go_on: bool
) -> list[dict[str, Any]]:
    """A verdict on each of `cases`, given as its number, its answer's file and its instance's file."""
    check = getattr(_load(checker), function)
    verdicts = []
    for case, answer, instance in cases:
        offered = {**parameters, "case": case}
        if instance and _asked_for(check, 1, {"instance": None, "reference": None}):
            made = _read(instance)
            offered.update(made if isinstance(made, dict) else {"instance": made})
        given = _asked_for(check, 1, {**offered, "path": instance})
        _seed(case)
        verdicts.append(_verdict(check, _read(answer), given))
        if "value" not in verdicts[-1] and not go_on:
            break
    return verdicts


def _verdict(check: Callable[..., Any], answer: Any, given: dict[str, Any]) -> dict[str, Any]:
    home = Path.cwd()
    try:
        return {"value": _with_floats(check(answer, **given))}
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        in_library = not (frames and frames[-1].filename.startswith(f"{home}/"))
        if isinstance(error, AssertionError) and not in_library:
            return {"rejected": str(error) or f"This does not hold: {frames[-1].line}"}
        summary = f"{type(error).__name__}: {error}"
        trace = "".join(traceback.format_list(frames[-8:])).replace(f"{home}/", "")
        return {"error": summary, "traceback": trace + summary}


def _with_floats(value: Any) -> Any:
    """A score or a metric may be exact, such as a Fraction or a Decimal, which JSON has no word for."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    is_exact = hasattr(value, "__float__") and not isinstance(value, (int, float)) and not hasattr(value, "tolist")
    return float(value) if is_exact else value


def _load(checker: str) -> ModuleType:
    path = Path(checker).absolute()
    sys.path[:0] = [str(path.parent), str(Path.cwd())]
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _asked_for(function: Callable[..., Any], skipped: int, offered: dict[str, Any]) -> dict[str, Any]:
    """Those of the offered values that the function names as its parameters."""
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = function.__code__
    names = code.co_varnames[skipped : code.co_argcount + code.co_kwonlyargcount]
    takes_any = code.co_flags & 0x08
    return {name: value for name, value in offered.items() if takes_any or name in names}


def _read(name: str) -> Any:
    text = Path(name).read_text(encoding="utf-8-sig", errors="replace")
    return json.loads(text) if name.endswith(".evolog.json") else text


def _seed(case: int) -> None:
    """A checker's random numbers depend on the case alone, and not on the cases checked before it."""
    random.seed(case)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(case)

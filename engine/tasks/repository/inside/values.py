"""Describe a value as text that is the same in every process. Its floats are kept apart, for a tolerance."""

from __future__ import annotations

import collections
import enum
import hashlib
import os
import re
import sys
import types
from contextlib import suppress
from typing import Any

MAX_TEXT = 2000
MAX_FLOATS = 2000
MAX_DEPTH = 40
FLOAT = "\0"
"""Stands for the next float in a text."""

edited_classes: set[str] = set()
"""A candidate is free to change their private attributes."""
known_attributes: dict[str, list[str]] = {}
"""Of each class, in the original. Others are a candidate's own, such as a cache."""
seen_attributes: dict[str, set[str]] = {}

_PLAIN = {type(None), bool, int, str, bytes}
_NAMED = (type, types.FunctionType, types.MethodType, types.BuiltinFunctionType, types.ModuleType)
_BY_REPR = ("builtins", "datetime", "decimal", "fractions", "ipaddress", "re", "uuid")
_ADDRESS = re.compile(r"at 0x[0-9a-f]{6,}")
_FOLDERS = {os.environ.get(name) or name: name for name in ("EVOLOG_DIR", "TMPDIR")}


class Description:
    def __init__(self, value: Any) -> None:
        self.floats: list[float] = []
        self.tolerance = 1e-9
        self.work = 0
        """Roughly how long it took, in characters."""
        self._described: dict[int, tuple[Any, str, list[float]]] = {}
        try:
            self.text = _shortened(self._describe(value, 0))
        except Exception as error:
            self.text = f"<unreadable: {type(error).__name__}>"
        self._described.clear()

    def as_json(self) -> dict[str, Any]:
        text = self.text.encode("utf-8", "backslashreplace").decode()
        return {"text": text, "floats": self.floats, "tolerance": self.tolerance}

    def _describe(self, value: Any, depth: int) -> str:
        kind = type(value)
        self.work += 10
        if kind in _PLAIN:
            text = hex(value) if kind is int and value.bit_length() > 4096 else repr(value)
            self.work += len(text) // 10
            return text
        if isinstance(value, float):
            if not abs(value) < 1e300:
                return repr(float(value))
            self.floats.append(float(value))
            return FLOAT
        if depth > MAX_DEPTH:
            return "..."
        if id(value) not in self._described:  # Once for each object, or a graph would take exponential time.
            outer, self.floats = self.floats, []
            self._described[id(value)] = value, "...", []
            text = self._compound(value, depth + 1)
            self._described[id(value)] = value, _shortened(text) if depth else text, _condensed(self.floats)
            self.floats = outer
        _, text, floats = self._described[id(value)]
        self.floats += floats
        return text

    def _items(self, values: Any, depth: int) -> str:
        if set(map(type, values)) <= _PLAIN:
            with suppress(ValueError):  # An integer too long to print.
                text = repr(list(values))[1:-1]
                self.work += len(text) // 4
                return text
        return ", ".join([self._describe(each, depth) for each in values])

    def _compound(self, value: Any, depth: int) -> str:
        kind = type(value)
        name, package = kind.__qualname__, str(kind.__module__).partition(".")[0]
        if isinstance(value, (list, tuple, collections.deque)) or package == "array":
            items = self._items(value, depth)
            return f"[{items}]" if kind is list else f"{name * (kind is not tuple)}({items})"
        if isinstance(value, (dict, types.MappingProxyType)):
            pairs = [(self._describe(key, depth), self._describe(item, depth)) for key, item in list(value.items())]
            return "{" + ", ".join(map(": ".join, pairs)) + "}"
        if isinstance(value, (set, frozenset)):
            return f"{{{self._items(sorted(value, key=_sort_key), depth)}}}" if value else "set()"
        if isinstance(value, complex):
            return f"complex({self._items((value.real, value.imag), depth)})"
        if isinstance(value, BaseException):
            return f"{name}({_ADDRESS.sub('', str(value))!r})"
        if isinstance(value, _NAMED):
            return f"<{value.__name__}>"
        if isinstance(value, enum.Enum):
            return f"{name}.{value.name}"
        if package in ("numpy", "torch", "jaxlib") and hasattr(kind, "dtype"):
            return self._array(value.detach().cpu().numpy() if package == "torch" else value, depth)
        for plain in (str, bytes, int):
            if isinstance(value, plain):
                return f"{name}({plain.__repr__(value)})"
        if hasattr(kind, "__next__"):
            return "<iterator>"
        if isinstance(value, os.PathLike):
            return f"{name}({os.fspath(value)!r})"
        if package == "pandas" and hasattr(kind, "to_dict"):
            return name + self._describe(value.to_dict("split") if value.ndim == 2 else list(value.items()), depth)
        if package == "scipy" and hasattr(kind, "tocsr"):
            rows = value.tocsr().sorted_indices()
            return name + self._describe((rows.shape, rows.indptr.tolist(), rows.indices.tolist(), rows.data), depth)
        if package in _BY_REPR:
            return _ADDRESS.sub("", repr(value))
        return f"{name}({', '.join(f'{key}={self._describe(item, depth)}' for key, item in _attributes(value))})"

    def _array(self, value: Any, depth: int) -> str:
        numpy = sys.modules["numpy"]
        array = numpy.asarray(value)
        if array.dtype.kind in "fc":
            self.tolerance = max(self.tolerance, float(numpy.finfo(array.dtype).eps) ** 0.6)
        if not array.ndim:
            return self._describe(array.item(), depth)
        if array.dtype.kind not in "fc":
            return f"array([{self._items(array.ravel().tolist(), depth)}], shape={array.shape}, {array.dtype})"
        flat = numpy.ascontiguousarray(array).view(array.real.dtype).ravel()
        odd = ~numpy.isfinite(flat)
        self.floats += flat[~odd].tolist()
        self.work += len(flat)
        shown = ", ".join(FLOAT * min(8, len(self.floats)))
        rest = f", {flat[odd].tolist()} at {numpy.flatnonzero(odd).tolist()}" if odd.any() else ""
        return f"array([{shown}, ...], shape={array.shape}, {array.dtype}{rest})"


def _shortened(text: str) -> str:
    for folder, name in _FOLDERS.items():
        text = text.replace(folder, name)
    if len(text) <= MAX_TEXT:
        return text
    return f"{text[: MAX_TEXT - 40]}... #{hashlib.sha256(text.encode('utf-8', 'backslashreplace')).hexdigest()[:16]}"


def _condensed(floats: list[float]) -> list[float]:
    """The first ones as they are, and weighted sums of the rest, so that each value and its place still count."""
    if len(floats) <= MAX_FLOATS:
        return floats
    step = 2 * len(floats) // MAX_FLOATS + 1
    weights = [(1 + index / step) / step for index in range(step)]
    sums = [sum(map(float.__mul__, weights, floats[at : at + step])) for at in range(100, len(floats), step)]
    return floats[:100] + sums


def _sort_key(value: Any) -> tuple[str, list[float]]:
    if type(value) in (int, str):
        return f"{value!r:.200}", []
    description = Description(value)
    return description.text, description.floats


def _attributes(value: Any) -> list[tuple[str, Any]]:
    kinds, state = type(value).__mro__, dict(getattr(value, "__dict__", ()))
    for slot in (
        each for kind in kinds for each in vars(kind).values() if isinstance(each, types.MemberDescriptorType)
    ):
        with suppress(AttributeError):
            state[slot.__name__] = slot.__get__(value)
    name = type(value).__qualname__
    seen_attributes.setdefault(name, set()).update(state)
    private = "_" if any(kind.__name__ in edited_classes for kind in kinds) else "__"
    return [
        (key, state[key])
        for key in sorted(state.keys() & known_attributes.get(name, state))
        if not key.startswith(private)
    ]

"""`watch` stands above each target as a decorator, in a copy of its file."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .journal import config

if config["probe"] == "lines":
    from .lines import wrap
else:
    from .recorder import wrap


def watch(target: str) -> Callable[[Any], Any]:
    def decorate(found: Any) -> Any:
        if isinstance(found, (staticmethod, classmethod)):
            return type(found)(decorate(found.__func__))
        if isinstance(found, property):
            return found.getter(decorate(found.fget))
        if isinstance(found, functools.cached_property):
            return functools.cached_property(decorate(found.func))
        if not (inspect.isfunction(found) or hasattr(found, "__wrapped__")):
            return found
        wrapper = wrap(target, found)
        vars(wrapper).update(
            {name: getattr(found, name) for name in dir(found) if name.startswith(("cache_", "_numba"))}
        )
        return wrapper

    return decorate

"""Improve programs by LLM-driven search. The names below are the public API; each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engine.api import History, fork, resume, run, run_async
    from .engine.errors import InputError, SetupError
    from .engine.search.method import SearchMethod
    from .engine.state import Candidate, State
    from .eventlog.errors import LogError
    from .eventlog.events import Choice

__all__ = [
    "Candidate",
    "Choice",
    "History",
    "InputError",
    "LogError",
    "SearchMethod",
    "SetupError",
    "State",
    "fork",
    "resume",
    "run",
    "run_async",
]

_HOMES = ("eventlog.errors", "engine.errors", "engine.search.method", "engine.state", "engine.api")


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f".{home}", __name__), name):
            return getattr(module, name)
    raise AttributeError(f"module 'evolog' has no attribute '{name}'")

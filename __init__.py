"""Improve programs by LLM-driven search. The names below are the public API; each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .engine.api import History, ask, evolve, fork, optimize, resume, run, run_async, tell
    from .engine.errors import InputError, SetupError
    from .engine.policies.policy import Options
    from .engine.policies.search.method import SearchMethod, fresh_start
    from .engine.state.state import Candidate, State
    from .eventlog.errors import LogError
    from .eventlog.events import Choice, PolicyChanged

__all__ = [
    "Candidate",
    "Choice",
    "History",
    "InputError",
    "LogError",
    "Options",
    "PolicyChanged",
    "SearchMethod",
    "SetupError",
    "State",
    "ask",
    "evolve",
    "fork",
    "fresh_start",
    "optimize",
    "resume",
    "run",
    "run_async",
    "tell",
]

_HOMES = {
    "engine.api": ("History", "ask", "evolve", "tell", "fork", "optimize", "resume", "run", "run_async"),
    "engine.errors": ("InputError", "SetupError"),
    "engine.policies.policy": ("Options",),
    "engine.policies.search.method": ("SearchMethod", "fresh_start"),
    "engine.state.state": ("Candidate", "State"),
    "eventlog.errors": ("LogError",),
    "eventlog.events": ("Choice", "PolicyChanged"),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{home}", __name__), name)
    raise AttributeError(f"module 'evolog' has no attribute '{name}'")

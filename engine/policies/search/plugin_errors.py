"""A user's own method can be wrong. Its mistakes then name its file and line, and the run can be resumed."""

import inspect
import traceback
from collections.abc import Callable
from random import Random
from typing import Any

from ....eventlog import events as ev
from ....eventlog.errors import LogError
from ...errors import SetupError
from ...state.state import State
from ..policy import Action
from .method import SearchMethod

MAX_CHANGES = 1000
"""In a row. They take nothing from the budget, so an `act` that is never satisfied would fill the disk."""
_HOOKS = [name for name, _ in inspect.getmembers(SearchMethod, inspect.isfunction) if not name.startswith("_")]
_RESULTS: dict[str, tuple[Any, str]] = {
    "choose": (ev.Choice | None, "a Choice or None"),
    "act": (Action | None, "a PolicyChanged or None"),
}


def with_error_reports(method: type[SearchMethod], name: str) -> type[SearchMethod]:
    """The same method under that name."""

    class Reporting(method):  # type: ignore[valid-type, misc]
        observes = (ev.Event,)
        _changes: list[ev.PolicyChanged] = []

        def act(self, run: State, rng: Random) -> Any:
            action = super().act(run, rng)
            if action and len(self._changes) >= MAX_CHANGES:
                raise SetupError(
                    f"The search method '{name}' has made {MAX_CHANGES} changes in a row. Its `changed` must note"
                    f" each, so that `act` stops returning it, and gets only those whose policy is '{name}'."
                )
            return action

        def observe(self, run: State, event: ev.Event) -> None:
            if isinstance(event, ev.PolicyChanged):
                self._changes.append(event)
            else:
                self._changes.clear()
            if isinstance(event, method.observes):
                super().observe(run, event)

    Reporting.name = name
    for hook in _HOOKS:
        setattr(Reporting, hook, _checked(hook, getattr(Reporting, hook), source_files(method)))
    return Reporting


def source_files(method: type[SearchMethod]) -> list[str]:
    """Where it and its base classes were written, less evolog's own."""
    own = (each for each in method.__mro__ if issubclass(each, SearchMethod))
    return [inspect.getfile(each) for each in own if not each.__module__.startswith("evolog.")]


def with_location(error: Exception, files: list[str]) -> str:
    """The error, with the last line of those files that it came through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else files[0]
    return f"{where}: {type(error).__name__}: {error}"


def _checked(name: str, hook: Callable[..., Any], files: list[str]) -> Callable[..., Any]:
    kinds, expected = _RESULTS.get(name, (object, ""))

    def call(self: SearchMethod, *given: Any, **named: Any) -> Any:
        try:
            result = hook(self, *given, **named)
            if not isinstance(result, kinds):
                raise TypeError(f"{name} must return {expected}, not {result!r:.60}")
        except (LogError, SetupError):
            raise
        except Exception as error:
            advice = "Fix it, and `evolog resume` goes on from here."
            raise SetupError(
                f"The search method '{self.name}' failed in {with_location(error, files)}\n{advice}"
            ) from error
        return result

    return call

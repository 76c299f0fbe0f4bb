"""Profile a whole process from its start. The job's `sitecustomize` imports this."""

from __future__ import annotations

import atexit
import cProfile
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

from .journal import record

_PROJECT = os.environ["EVOLOG_DIR"] + "/"
_profile = cProfile.Profile()


def _own_file(code: Any) -> str:
    """Its name in the project, or nothing for other code."""
    path = os.path.realpath(code.co_filename) if hasattr(code, "co_filename") else ""
    return (
        path[len(_PROJECT) :] if path.startswith(_PROJECT) and "-packages/" not in path and path.endswith(".py") else ""
    )


@atexit.register
def _report() -> None:
    """A function's own time includes the libraries that it calls, but not the project's other functions."""
    _profile.disable()
    entries: list[Any] = _profile.getstats()
    total = sum(entry.inlinetime for entry in entries)
    for entry in entries:
        if file := _own_file(entry.code):
            own = entry.inlinetime + sum(call.totaltime for call in entry.calls or () if not _own_file(call.code))
            record(
                file=file,
                line=entry.code.co_firstlineno,
                calls=entry.callcount,
                own=own,
                seconds=entry.totaltime,
                total=total,
            )


def _run_the_shadowed_sitecustomize() -> None:
    spec: Any = PathFinder.find_spec("sitecustomize", [path for path in sys.path if not path.endswith("/.evolog")])
    if spec:
        spec.loader.exec_module(module_from_spec(spec))


_run_the_shadowed_sitecustomize()
_profile.enable()

"""Run by each interpreter under Landlock, where only a job's first process may read its own /proc folder.

joblib's workers look there for their own leaks, and would die of the refusal.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # importing typing would slow the start of every interpreter
if TYPE_CHECKING:
    from typing import Any, Callable


class AfterImport:
    """An import hook that hands a module to `action` once it has loaded."""

    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self.name, self.action = name, action
        self.searching = False
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.name or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True
        try:
            spec = find_spec(name)
        finally:
            self.searching = False
        if spec:
            self.loader: Any = spec.loader
            spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: Any) -> Any:
        return self.loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.action(module)


def _run_the_shadowed_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec: Any = PathFinder.find_spec("sitecustomize", others)
    if spec:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    AfterImport("joblib.externals.loky.process_executor", lambda loky: setattr(loky, "_USE_PSUTIL", False))
    _run_the_shadowed_sitecustomize()

"""Keeps multiprocessing's semaphores and shared memory in the scratch folder.

Landlock cannot give a job a /dev/shm of its own, and the real one would let data pass between jobs.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # importing typing would slow the start of every interpreter
if TYPE_CHECKING:
    from typing import Any, Callable

SEMAPHORE_BYTES = 32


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


def _path(name: str) -> str:
    return os.path.join(os.environ["EVOLOG_SCRATCH"], ".shm-" + name.lstrip("/"))


def _unlink(name: str) -> None:
    os.unlink(_path(name))


def _move_semaphores(module: Any) -> None:
    import ctypes
    import mmap

    real = module.SemLock

    class SemLock:
        """The real lock, around a semaphore in a mapped file."""

        SEM_VALUE_MAX = real.SEM_VALUE_MAX
        name: str | None

        def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
            self._attach(kind, maxvalue, name, os.O_CREAT | os.O_EXCL)
            ctypes.CDLL(None).sem_init(ctypes.byref(self._memory), 1, value)
            if unlink:
                _unlink(name)
                self.name = None

        @classmethod
        def _rebuild(cls, handle: int, kind: int, maxvalue: int, name: str) -> Any:
            lock = cls.__new__(cls)
            lock._attach(kind, maxvalue, name, 0)
            return lock

        def _attach(self, kind: int, maxvalue: int, name: str, flags: int) -> None:
            with open(os.open(_path(name), os.O_RDWR | flags, 0o600), "r+b") as file:
                file.truncate(SEMAPHORE_BYTES)
                self._memory = ctypes.c_char.from_buffer(mmap.mmap(file.fileno(), SEMAPHORE_BYTES))
            self._lock = real._rebuild(ctypes.addressof(self._memory), kind, maxvalue, None)
            self.name = name

        def __getattr__(self, name: str) -> Any:
            return getattr(self._lock, name)

        def __enter__(self) -> Any:
            return self._lock.__enter__()

        def __exit__(self, *error: Any) -> Any:
            return self._lock.__exit__(*error)

    module.SemLock, module.sem_unlink = SemLock, _unlink


def _move_shared_memory(module: Any) -> None:
    module.shm_open = lambda name, flags, mode=0o777: os.open(_path(name), flags, mode)
    module.shm_unlink = _unlink


def _run_the_shadowed_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec: Any = PathFinder.find_spec("sitecustomize", others)
    if spec:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    AfterImport("_multiprocessing", _move_semaphores)
    AfterImport("_posixshmem", _move_shared_memory)
    AfterImport("multiprocessing.heap", lambda heap: heap.Arena._dir_candidates.clear())
    # joblib's workers look for their own leaks in /proc, which only a job's first process may read.
    AfterImport("joblib.externals.loky.process_executor", lambda loky: setattr(loky, "_USE_PSUTIL", False))
    _run_the_shadowed_sitecustomize()

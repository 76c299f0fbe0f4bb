"""Running a `Call` in a confined fork. From here on, nothing that this process says is trusted."""

from __future__ import annotations

import json
import os
import random
import sys
import traceback
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any, Mapping, NoReturn

from . import kernel, wire
from .startup.sitecustomize import AfterImport

_FRAMES = 12
_HERE = os.path.dirname(__file__)
_helpers: dict[str, ModuleType] = {}


def run(job: dict[str, Any], root: str) -> NoReturn:
    """The result starts with the job's token, so that code which writes to the descriptor cannot pass for it."""
    pid, folders = os.getpid(), (os.getcwd(), root)
    # Bound now, so that replacing `os.write` or a function of this package does not intercept it.
    token, write, dumps, leave = job.pop("token").encode(), os.write, _encode, os._exit
    try:
        _seed(job["seed"])
        outcome = dumps({"value": _function(job)(*job["args"])})
        code = 0
    except BaseException as error:
        outcome = dumps(_describe(error, folders))
        code = 1
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    kernel.libc.fflush(None)
    if os.getpid() == pid:  # a fork that the job made may return here too
        rest = memoryview(token + outcome)
        while rest:
            rest = rest[write(wire.VALUE_FD, rest) :]
    leave(code)


def add_helper(name: str, source: str) -> None:
    """Its frames lie in this folder, so tracebacks leave them out."""
    module = _helpers[name] = ModuleType(name)
    exec(compile(source, os.path.join(_HERE, f"<{name}>"), "exec"), vars(module))


def reply(job: dict[str, Any], outcome: dict[str, Any]) -> None:
    wire.write_all(wire.VALUE_FD, job["token"].encode() + _encode(outcome))


def _seed(seed: int) -> None:
    random.seed(seed)
    for name, function in (("numpy.random", "seed"), ("torch", "manual_seed")):
        action = partial(_seed_module, function, seed % 2**32)
        if name in sys.modules:
            action(sys.modules[name])
        else:
            AfterImport(name, action)


def _seed_module(function: str, seed: int, module: ModuleType) -> None:
    if hasattr(module, function):  # a task may have a module of its own by that name
        getattr(module, function)(seed)


def _function(job: dict[str, Any]) -> Any:
    if job["path"] in _helpers:
        return getattr(_helpers[job["path"]], job["function"])
    path = os.path.abspath(job["path"])
    name = os.path.splitext(os.path.basename(path))[0]
    sys.path.insert(len(job["python_path"]), os.path.dirname(path))
    sys.argv = [path]
    spec: Any = spec_from_file_location(name, path, loader=SourceFileLoader(name, path))
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, job["function"])


def _encode(outcome: dict[str, Any]) -> bytes:
    try:
        return _to_json(outcome).encode()
    except TypeError:  # perhaps only a key, such as a numpy integer, which `default` is not asked about
        return _to_json(_with_plain_keys(outcome)).encode()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (set, frozenset, range)):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"the result must be plain data, and cannot hold a value of type {type(value).__name__}")


_to_json = json.JSONEncoder(default=_plain).encode  # out of reach of a patched `json.dumps`


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_key(key): _with_plain_keys(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_plain_keys(item) for item in value]
    return value


def _key(key: Any) -> Any:
    key = key.tolist() if hasattr(key, "tolist") else key
    return key if key is None or isinstance(key, (str, int, float)) else str(key)


def _describe(error: BaseException, folders: tuple[str, str]) -> dict[str, Any]:
    """The traceback without the sandbox's frames or the names of the job's folders, which differ on each run."""
    report = traceback.TracebackException.from_exception(error)
    frames = [f for f in report.stack if not f.filename.startswith((_HERE, "<frozen importlib"))]
    report.stack[:] = frames[-_FRAMES:]
    return {
        "exception": type(error).__name__,
        "error": "".join(report.format()).replace(folders[0] + "/", "").replace(folders[1] + "/", "").rstrip(),
        "out_of_memory": isinstance(error, MemoryError),
    }

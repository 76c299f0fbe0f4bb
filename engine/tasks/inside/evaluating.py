"""Calls an evaluator that was written for another tool, and that loads the candidate itself."""

from __future__ import annotations

import ast
import builtins
import importlib.util
import json
import math
import os
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

_MAX_TEXT = 8000
_MAX_ITEMS = 200
_ENCODED_BINARY = re.compile(r"[A-Za-z0-9+/]{1000,}={0,2}")
_ABSENT = object()
_WRAPPED_BY_LIBRARIES = {"print", "input", "open", "help", "exit", "quit", "breakpoint", "display", "_"}
# This module is loaded once, in the warm parent.
_INSTALLED = {
    name for name in ("openevolve", "skydiscover", "shinka") if getattr(importlib.util.find_spec(name), "origin", None)
}
_WARM = next(reversed(sys.modules))
"""The last module that was imported there."""


def call_function(
    evaluator: str, stand_ins: str, function: str, program: str | None, keywords: dict[str, Any]
) -> dict[str, Any]:
    """OpenEvolve's and SkyDiscover's way: a function that takes the program's path. With none, only load it."""
    path, home = _enter(evaluator, stand_ins), os.getcwd()
    name = os.path.splitext(os.path.basename(path))[0]
    try:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        evaluate = getattr(module, function)
    except (Exception, SystemExit):
        return {"unloadable": _plain(traceback.format_exc(-3))}
    if program is None:
        return {}
    names = _Names(module)
    result = evaluate(os.path.join(home, program), **keywords)
    if hasattr(result, "__await__"):
        import asyncio

        result = asyncio.run(result)
    if rebound := names.rebound(set()):
        return {"rebound": rebound}
    metrics, artifacts = getattr(result, "metrics", result), getattr(result, "artifacts", {})
    return {"metrics": _plain(metrics), "artifacts": _plain(artifacts)}


def run_script(evaluator: str, stand_ins: str, program: str, arguments: list[str]) -> dict[str, Any]:
    """ShinkaEvolve's way: a script that leaves two JSON files in a folder."""
    path, candidate = Path(_enter(evaluator, stand_ins)), str(Path(program).absolute())
    results = Path(tempfile.mkdtemp(prefix="results-"))
    sys.argv = [str(path), "--program_path", candidate, "--results_dir", str(results), *arguments]
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(path)
    definitions, work = _split_script(path)
    assigned = {node.id for node in ast.walk(work) if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    names = None
    try:
        exec(compile(definitions, path, "exec", dont_inherit=True), vars(main))
        names = _Names(main)
        exec(compile(work, path, "exec", dont_inherit=True), vars(main))
    except SystemExit as exit:
        by_candidate = any(frame.filename == candidate for frame in traceback.extract_tb(exit.__traceback__))
        if by_candidate or (exit.code and not (results / "correct.json").exists()):
            raise
    if names and (rebound := names.rebound(assigned)):
        return {"rebound": rebound}
    files = [results / "metrics.json", results / "correct.json"]
    return {file.stem: _plain(json.loads(file.read_bytes())) for file in files if file.exists()}


def _split_script(path: Path) -> tuple[ast.Module, ast.Module]:
    """What comes before `if __name__ == "__main__"`, or else up to the last definition, and the rest."""
    body = ast.parse(path.read_bytes(), path).body
    guards = [i for i, node in enumerate(body) if isinstance(node, ast.If) and "__main__" in ast.dump(node.test)]
    ends = [i + 1 for i, node in enumerate(body) if isinstance(node, (ast.FunctionDef, ast.Import, ast.ImportFrom))]
    cut = guards[-1] if guards else max(ends, default=0)
    futures = [node for node in body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    return ast.Module(body[:cut], []), ast.Module([*futures, *body[cut:]], [])


def _enter(evaluator: str, stand_ins: str) -> str:
    """Make the task's modules importable, in child processes too, and stand-ins for tools that are not installed."""
    path = os.path.abspath(evaluator)
    folders = [os.path.dirname(path), os.getcwd()]
    sys.path[:0], sys.argv = folders, [path]
    lacking = [f"{stand_ins}/{name}" for name in os.listdir(stand_ins) if name not in _INSTALLED]
    sys.path += lacking
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH"), *lacking]))
    return path


def _plain(value: Any, depth: int = 0) -> Any:
    """Plain data of a bounded size, with nothing binary, and without the copy's folder, which differs on each run."""
    is_bytes = isinstance(value, (bytes, bytearray, memoryview))
    value = value.tolist() if hasattr(value, "tolist") and not is_bytes else value
    if value is None or isinstance(value, (bool, int, float)):
        return value
    if type(value).__name__ in ("Fraction", "Decimal"):
        return float(value)
    if isinstance(value, Mapping) and depth < 3:
        return {str(key): _plain(item, depth + 1) for key, item in list(value.items())[:_MAX_ITEMS]}
    text = bytes(value).decode(errors="replace") if is_bytes else str(value)
    if is_bytes and ("\0" in text or text.count("\ufffd") > 1 + len(text) // 100):
        return f"[{len(value):,} bytes of binary data]"
    text = _ENCODED_BINARY.sub(lambda found: "[encoded data]" if len(set(found[0])) > 50 else found[0], text)
    text = text.replace(f"{os.environ['EVOLOG_PROJECT']}/", "").replace("\0", "")
    return text if len(text) <= _MAX_TEXT else f"{text[: _MAX_TEXT // 2]}\n[...]\n{text[-_MAX_TEXT // 2 :]}"


class _Names:
    """The global names of the task's modules, and of the standard ones that scores rest on, as they are now."""

    def __init__(self, evaluator: ModuleType) -> None:
        project = f"{os.environ['EVOLOG_PROJECT']}/"
        # Only the job's own imports: a fork must copy every page on which it looks at an object.
        imported = map(sys.modules.get, list(takewhile(_WARM.__ne__, reversed(sys.modules))))
        files = {each: str(vars(each).get("__file__")) for each in (evaluator, *imported) if type(each) is ModuleType}
        self._files = {
            module: file
            for module, file in files.items()
            if file.startswith(project) and "lib/python3" not in file[len(project) :]
        }
        self._before = {module: dict(vars(module)) for module in (*self._files, builtins, json, math, time)}

    def rebound(self, own: set[str]) -> list[str]:
        """Those that have changed since, and that neither `own` nor the task's code accounts for."""
        changed = []
        for module, before in self._before.items():
            now = vars(module)
            shadowing = now.keys() & vars(builtins).keys() if module in self._files else set()
            for name in {*before, *shadowing} - own - _WRAPPED_BY_LIBRARIES:
                if now.get(name, _ABSENT) is not before.get(name, _ABSENT) and not name.startswith("__"):
                    changed.append((module, name))
        if not changed:
            return []
        trees = {module: _parse(file) for module, file in self._files.items()}
        accounted = {name for tree in trees.values() for name in _may_rebind(tree)}
        return sorted(
            f"{module.__name__}.{name}"
            for module, name in changed
            if name not in accounted and not (module in trees and _is_dynamic(trees[module]))
        )


def _parse(file: str) -> ast.Module | None:
    try:
        return ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


def _may_rebind(tree: ast.Module | None) -> set[str]:
    """Names in `global` statements, in assignments to attributes, and in strings, as for `setattr`."""
    names: set[str] = set()
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Global):
            names.update(node.names)
        elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            names.add(node.attr)
        elif isinstance(node, ast.Call):
            texts = (arg.value for arg in node.args if isinstance(arg, ast.Constant) and isinstance(arg.value, str))
            names.update(text.rpartition(".")[2] for text in texts)
    return names


def _is_dynamic(tree: ast.Module | None) -> bool:
    """True if the module can rebind any of its names without spelling it out."""
    return tree is None or any(isinstance(node, ast.Name) and node.id == "globals" for node in ast.walk(tree))

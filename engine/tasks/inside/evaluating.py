"""Calls an evaluator that was written for another tool, and that loads the candidate itself."""

from __future__ import annotations

import importlib.util
import json
import os
import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_MAX_TEXT = 8000
_MAX_ITEMS = 200


def call_function(evaluator: str, function: str, program: str) -> dict[str, Any]:
    """OpenEvolve's and SkyDiscover's way: a function that takes the program's path."""
    path, home = _enter(evaluator), Path.cwd()
    try:
        spec = importlib.util.spec_from_file_location(path.stem, path)
        assert spec and spec.loader
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        evaluate = getattr(module, function)
    except (Exception, SystemExit):
        return {"unloadable": _plain(traceback.format_exc(-3), home)}
    result = evaluate(str(home / program))
    if hasattr(result, "__await__"):
        import asyncio

        result = asyncio.run(result)
    metrics, artifacts = getattr(result, "metrics", result), getattr(result, "artifacts", {})
    if isinstance(metrics, Mapping) and type(metrics.get("combined_score")).__name__ in ("Fraction", "Decimal"):
        metrics = {**metrics, "combined_score": float(metrics["combined_score"])}
    return {"metrics": _plain(metrics, home), "artifacts": _plain(artifacts, home)}


def run_script(evaluator: str, program: str, arguments: list[str]) -> dict[str, Any]:
    """ShinkaEvolve's way: a script that leaves two JSON files in a folder."""
    path, home = _enter(evaluator), Path.cwd()
    results = home / "evolog_results"
    results.mkdir()
    sys.argv = [str(path), "--program_path", str(home / program), "--results_dir", str(results), *arguments]
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as exit:
        if exit.code and not (results / "correct.json").exists():
            raise
    files = [results / "metrics.json", results / "correct.json"]
    return {file.stem: _plain(json.loads(file.read_bytes()), home) for file in files if file.exists()}


def _enter(evaluator: str) -> Path:
    """Make the task's modules and the stand-ins importable, in child processes too."""
    path = Path(evaluator).absolute()
    folders = [str(path.parent), str(Path.cwd())]
    sys.path[:0], sys.argv = folders, [str(path)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
    return path


def _plain(value: Any, home: Path, depth: int = 0) -> Any:
    """Plain data of a bounded size, without the name of the scratch folder, which differs on each run."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, (bool, int, float)):
        return value
    if isinstance(value, Mapping) and depth < 3:
        return {str(key): _plain(item, home, depth + 1) for key, item in list(value.items())[:_MAX_ITEMS]}
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = text.replace(f"{home}/", "").replace("\0", "")
    return text if len(text) <= _MAX_TEXT else f"{text[: _MAX_TEXT // 2]}\n[...]\n{text[-_MAX_TEXT // 2 :]}"

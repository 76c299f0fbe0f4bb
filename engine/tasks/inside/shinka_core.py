"""Stands in for the helpers that ShinkaEvolve evaluators import."""

from __future__ import annotations

import importlib.util
import json
import math
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def load_program(program_path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("program", program_path)
    assert spec and spec.loader
    module = sys.modules["program"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def save_json_results(
    results_dir: str, metrics: dict[str, Any], correct: bool, error: str | None = None, verbose: bool = True
) -> None:
    folder = Path(results_dir)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "correct.json").write_text(json.dumps({"correct": bool(correct), "error": error}))
    (folder / "metrics.json").write_text(json.dumps(metrics, default=_plain))


def run_shinka_eval(
    program_path: str,
    results_dir: str,
    experiment_fn_name: str,
    num_runs: int,
    get_experiment_kwargs: Callable[[int], dict[str, Any]] | None = None,
    aggregate_metrics_fn: Callable[[list[Any]], dict[str, Any]] | None = None,
    validate_fn: Callable[[Any], tuple[bool, str | None]] | None = None,
    plotting_fn: Any = None,
    default_metrics_on_error: dict[str, Any] | None = None,
    early_stop_method: Any = None,
    early_stop_threshold: float | None = None,
    *_: Any,
    **__: Any,
) -> tuple[dict[str, Any], bool, str | None]:
    """Every run is made, in order. Options for plots and parallel runs are accepted and unused."""
    if early_stop_method not in (None, "none") and early_stop_threshold is not None:
        raise NotImplementedError("Early stopping changes the score, and needs ShinkaEvolve installed in --python.")
    results, seconds, complaints = [], [], []
    metrics: dict[str, Any]
    try:
        experiment = getattr(load_program(program_path), experiment_fn_name)
        for run in range(num_runs):
            kwargs = get_experiment_kwargs(run) if get_experiment_kwargs else {"seed": run + 1}
            start = time.perf_counter()
            results.append(experiment(**kwargs))
            seconds.append(time.perf_counter() - start)
            valid, complaint = validate_fn(results[-1]) if validate_fn else (True, None)
            if not valid:
                complaints.append(complaint or "no reason given")
        metrics = aggregate_metrics_fn(results) if aggregate_metrics_fn else {"num_successful_runs": num_runs}
        metrics.pop("extra_data", None)
        metrics["execution_time_mean"] = statistics.fmean(seconds or [0])
        metrics["execution_time_std"] = statistics.pstdev(seconds or [0])
        if validate_fn:
            metrics["num_valid_runs"], metrics["num_invalid_runs"] = num_runs - len(complaints), len(complaints)
            metrics["all_validation_errors"] = list(dict.fromkeys(complaints))
        error = f"Validation failed: {complaints[0]}" if complaints else None
        if not error and not math.isfinite(metrics.get("combined_score", 0)):
            error = f"combined_score is {metrics['combined_score']}"
    except Exception:
        metrics, error = {"combined_score": 0.0, **(default_metrics_on_error or {})}, traceback.format_exc(-6)
    save_json_results(results_dir, metrics, error is None, error)
    return metrics, error is None, error


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)

"""Read an OpenEvolve or SkyDiscover task."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from ...errors import InputError
from ...models.endpoints import OPENAI, PROVIDERS
from ..contract import LoadedTask
from ..folder import read_text
from ..imports import defines
from ..spec import parse_spec
from .configs import Config
from .foreign import ForeignSpec, Parts, model_names, record_foreign, suffix_for

_SKYDISCOVER_KEYS = {"diff_based_generation", "max_solution_length", "max_parallel_iterations", "search.type"}
_COMMAND_PROVIDERS = ("claude_code", "copilot_cli")
_MODEL_OPTIONS = {"temperature": float, "top_p": float, "max_tokens": int, "timeout": float, "reasoning_effort": str}
_SKYDISCOVER_METHODS = {
    "topk": "best-of-n",
    "best_of_n": "best-of-n",
    "openevolve": "map-elites",
    "openevolve_native": "map-elites",
    "adaevolve": "adaevolve",
    "evox": "evox",
}
_SHOW_ARTIFACTS = ("evaluator.enable_artifacts", "prompt.include_artifacts")
_REFUSED = {
    "evaluator.use_llm_feedback": "mixes a model's opinion into the score",
    "evaluator.llm_as_judge": "mixes a model's opinion into the score",
    "evaluator.is_image_mode": "has a model make images in the place of programs",
    "benchmark.enabled": "runs code to fetch the problem",
}
_MAP_ELITES: dict[str, tuple[str, type]] = {
    "database.num_islands": ("islands", int),
    "database.population_size": ("population", int),
    "database.archive_size": ("archive", int),
    "database.diversity_reference_size": ("references", int),
    "database.exploration_ratio": ("explore", float),
    "database.exploitation_ratio": ("exploit", float),
    "database.migration_interval": ("migration_interval", int),
    "database.migration_rate": ("migration_rate", float),
    "prompt.num_top_programs": ("top", int),
    "prompt.num_diverse_programs": ("inspirations", int),
}


class _Model(msgspec.Struct):
    name: str
    weight: float | None = None
    provider: str | None = None
    api_base: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    timeout: float | None = None
    reasoning_effort: str | None = None


def load_openevolve(parts: Parts, overrides: Mapping[str, Any]) -> LoadedTask:
    config, source = Config(parts.config), parts.folder.text(parts.evaluator)
    is_sky = bool(_SKYDISCOVER_KEYS & config.values.keys()) or bool(re.search(r"from skydiscover\b", source))
    for key, effect in _REFUSED.items():
        if config.get(bool, key):
            raise InputError(f"{config.path}: `{key}` {effect}, which evolog does not do. Set it to false to go on.")
    if (language := config.get(str, "language")) == "image":
        raise InputError(f"{config.path}: `language: image` has a model make images, and evolog evolves only text.")
    thresholds = config.get(list[float], "evaluator.cascade_thresholds")
    if thresholds is None:
        thresholds = [0.3, 0.6] if is_sky else [0.5, 0.75]
    stages = 0
    if config.get(bool, "evaluator.cascade_evaluation") is not False:
        while stages < min(len(thresholds) + 1, 2 if is_sky else 3) and defines(source, f"evaluate_stage{stages + 1}"):
            stages += 1
    if not stages and not defines(source, "evaluate") and "import *" not in source:
        raise InputError(
            f"{parts.folder.root / parts.evaluator} must define `evaluate(program_path)`. "
            "If it is a script that prints its metrics, add that function and return them."
            + " If it is the checker of the task.toml beside it, name the folder."
            * bool(parts.folder.find("task.toml"))
        )
    fitness, objectives = _fitness(config)
    given = fitness | {
        "evaluator": parts.evaluator,
        "suffix": suffix_for(parts, config.get(str, "file_suffix"), language),
        "keywords": config.table("evaluator.evaluator_args"),
        "artifacts": False not in [config.get(bool, key) for key in _SHOW_ARTIFACTS],
        "cascade_thresholds": thresholds[: max(stages - 1, 0)],
        "features": config.get(list[str], "database.feature_dimensions") or [],
        "limits": {"seconds": config.get(float, "evaluator.timeout") or (360 if is_sky else 300)},
    }
    spec = parse_spec(ForeignSpec, given, overrides, str(parts.config))
    if len(spec.cascade_thresholds) < stages - 1:
        raise InputError(f"task.cascade_thresholds needs {stages - 1} numbers, one for each stage but the last.")
    description, file, notes = _description(config)
    format = "skydiscover" if is_sky else "openevolve"
    loaded = record_foreign(replace(parts, description=file), config, spec, format, description, stages)
    loaded.notes.extend(notes)
    models = _models(config, loaded.notes)
    settings = _run_settings(config) | _search_settings(config, is_sky) | _model_settings(config, models, is_sky)
    settings |= _early_stopping(config, spec.metric, loaded.notes) | {"objectives": objectives or None}
    loaded.settings.update({key: value for key, value in settings.items() if value is not None})
    loaded.notes.extend(config.notes())
    return loaded


def _description(config: Config) -> tuple[str, Path | None, list[str]]:
    """The system message, the file beside the config or the template that it names, and notes."""
    message = config.get(str, "system_prompt_override", "prompt.system_message", "llm.system_message") or ""
    templates = config.get(str, "prompt.template_dir")
    if not config.path or not re.fullmatch(r"[\w./-]{0,200}", message):
        return message, None, []
    home, template = config.path.parent.resolve(), f"{message or 'system_message'}.txt"
    folders = [templates, templates.rstrip("/").split("/")[-1]] if templates else ["."]
    for name in (message, *(f"{folder}/{template}" for folder in folders)):
        path = Path(os.path.realpath(home / name)) if name.isprintable() else home
        if path.is_file() and path.is_relative_to(home) and "/." not in f"/{path.relative_to(home)}":
            return read_text(path), path, []
    if message in ("", "system_message"):
        return "", None, []
    if templates:
        raise InputError(
            f"{config.path}: `prompt.system_message` names the template {message}, but `prompt.template_dir` "
            f"leads to no {templates}/{template} in {home}."
        )
    return message, None, [f"The task's whole description is '{message}': `prompt.system_message` names no file."]


def _fitness(config: Config) -> tuple[dict[str, Any], list[str]]:
    """SkyDiscover's choice of the score, and its objectives."""
    higher = config.table("search.database.higher_is_better")
    names = config.get(list[str], "search.database.pareto_objectives") or []
    key = config.get(str, "search.database.fitness_key")
    is_lower = {name: higher.get(name) is False for name in (*names, key or "")}
    fitness: dict[str, Any] = {"averaged": ["-" * is_lower[name] + name for name in names]}
    if key:
        fitness |= {"metric": key, "direction": "minimize" if is_lower[key] else "maximize"}
    return fitness, [f"{name}:{'min' if is_lower[name] else 'max'}" for name in names]


def _early_stopping(config: Config, metric: str, notes: list[str]) -> dict[str, Any]:
    patience = config.get(int, "early_stopping_patience")
    if patience is None:
        return {}
    threshold = config.get(float, "convergence_threshold")
    if (config.get(str, "early_stopping_metric") or metric) != metric:
        raise InputError(
            f"{config.path}: `early_stopping_metric` is not the score, {metric}, and a run stops only by its score. "
            "Remove that key."
        )
    if patience <= 0:  # OpenEvolve then waits for the score to reach the threshold.
        return {"target": 0.001 if threshold is None else threshold}
    if threshold:
        notes.append(f"`convergence_threshold` becomes --min-gain {threshold:g}, which is relative to the best score.")
    return {"patience": patience, "min_gain": threshold or None}


def _run_settings(config: Config) -> dict[str, Any]:
    by_diff = config.get(bool, "diff_based_evolution", "diff_based_generation")
    return {
        "budget": config.get(int, "max_iterations"),
        "seed": config.get(int, "random_seed", "database.random_seed", "search.database.random_seed"),
        "workers": config.get(int, "evaluator.parallel_evaluations", "max_parallel_iterations"),
        "target": config.get(float, "target_score"),
        "edit": None if by_diff is None else "diff" if by_diff else "rewrite",
        "max_code_length": config.get(int, "max_code_length", "max_solution_length"),
    }


def _search_settings(config: Config, is_sky: bool) -> dict[str, Any]:
    if is_sky:
        theirs = str(config.values.get("search.type"))
        if theirs not in _SKYDISCOVER_METHODS:
            return {}
        config.get(str, "search.type")  # Now it has an effect.
        return {"search": _SKYDISCOVER_METHODS[theirs], "best-of-n.top_k": True if theirs == "topk" else None}
    settings: dict[str, Any] = {
        f"map-elites.{ours}": config.get(kind, theirs) for theirs, (ours, kind) in _MAP_ELITES.items()
    }
    settings["map-elites.features"] = config.get(list[str], "database.feature_dimensions") or None
    settings["map-elites.bins"] = config.get(int, "database.feature_bins")
    if by_feature := config.table("database.feature_bins"):
        settings["map-elites.bins"] = by_feature
    is_tuned = any(value is not None for value in settings.values())
    return settings | {"search": "map-elites"} if is_tuned else {}


def _models(config: Config, notes: list[str]) -> list[_Model]:
    """Those behind a server. One behind a command is left out: a task may not name a command to run."""
    models = config.get(list[_Model], "llm.models") or []
    for rank, usual in (("primary", 1.0), ("secondary", 0.2)):
        name, weight = config.get(str, f"llm.{rank}_model"), config.get(float, f"llm.{rank}_model_weight")
        if name:
            models.append(_Model(name, usual if weight is None else weight))
    provider = config.get(str, "llm.provider")
    commands = [model for model in models if (model.provider or provider) in _COMMAND_PROVIDERS]
    if commands:
        names = ", ".join(model.name for model in commands)
        notes.append(f"The config runs {names} through a command, which only you can name: --model 'command:…'.")
    return [model for model in models if model.weight != 0 and model not in commands]


def _model_settings(config: Config, models: list[_Model], is_sky: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {f"model.{key}": config.get(kind, f"llm.{key}") for key, kind in _MODEL_OPTIONS.items()}
    shared_url = _literal(config.get(str, "llm.api_base"))
    weights: dict[str, float] = {}
    for model in models:
        if model.name in weights:  # Named twice, it is chosen as often as both together.
            model.weight = weights[model.name] + (model.weight or 1)
        weights[model.name] = model.weight or 1
        # The address goes with the config's own models, so that --model is free to choose another provider.
        url = _literal(model.api_base) or shared_url or (_usual_url(model.name) if is_sky else OPENAI.url)
        own = {key: getattr(model, key) for key in (*_MODEL_OPTIONS, "weight")} | {"task_url": url}
        settings |= {f"model.{model.name}.{key}": value for key, value in own.items()}
    if not models:
        settings["model.task_url"] = shared_url
    return settings | {"models": model_names([model.name for model in models], config.path) or None}


def _literal(url: str | None) -> str | None:
    """A task does not get to read the environment, so an address such as ${BASE_URL} is left to --base-url."""
    return url if url and "${" not in url else None


def _usual_url(name: str) -> str | None:
    """SkyDiscover tells a bare name's provider by how it starts."""
    urls = (provider.url for provider in PROVIDERS.values() if name.lower().startswith(provider.families))
    return None if "/" in name else next(urls, None)

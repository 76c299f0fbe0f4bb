"""A run's settings, from the defaults, the task, the user's file and the user's flags, in rising order."""

import os
import secrets
import shutil
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .cluster.settings import cluster_of, settled
from .errors import InputError, unknown
from .generators.providers import provider_of
from .generators.secrets import redact
from .overrides import Overrides, split_task, user_settings, with_overrides
from .plugins import load_plugins, locate
from .registry import SEARCH_METHODS, Plugins
from .settings import Settings
from .tasks.contract import Host, LoadedTask
from .tasks.loading import load_task
from .trust import powers


def for_new_run(suggested: Overrides, given: Overrides) -> tuple[Settings, Plugins]:
    if suggested.get("search", "best-of-n") not in SEARCH_METHODS:
        raise InputError(f"A task may not choose the search method '{suggested['search']}'. Give it with --search.")
    settings = with_overrides(Settings(seed=secrets.randbelow(2**31)), suggested, {})
    if overreach := powers(settings):
        raise InputError(f"A task may not set {', '.join(overreach)}. Remove that from its files, and use a flag.")
    own = user_settings()
    if "models" in given and _leaves_server(own.get("models", ()), given["models"]):
        own.pop("model.base_url", None)
    return changed(settings, given, own)


def load(source: str, evaluator: Path | None, config: Path | None, given: Overrides) -> LoadedTask:
    for_task, for_run = split_task(given)
    chosen = {**user_settings(), **for_run}
    try:
        python = find_interpreter(str(chosen.get("python", "")))
    except InputError:
        if not chosen.get("cluster"):
            raise
        python = find_interpreter("")  # Only the workers have it.
    return load_task(source, evaluator, config, for_task, python=python)


def changed(settings: Settings, flags: Overrides, defaults: Overrides | None = None) -> tuple[Settings, Plugins]:
    """Settings that the user stands behind, with their further changes."""
    given = {**(defaults or {}), **flags}
    search = locate(str(given.get("search", settings.search)))
    plugins = load_plugins(search)
    new = with_overrides(settings, {**given, "search": search}, plugins)
    for name in new.per_model.keys() - {*new.models, new.guide}:
        if any(key.startswith(f"model.{name}.") for key in flags):
            raise unknown("model", name, new.models)
    if _leaves_server(settings.models, new.models):
        kept = {key: value for key, value in new.model.items() if not key.endswith("_url") or f"model.{key}" in given}
        new = replace(new, model=kept)
    if any(redact(name) != name for name in new.language_models):
        raise InputError("A model's name is recorded in the log, so it must not hold a key. Use the environment.")
    allow_read = tuple(str(Path(path).expanduser().absolute()) for path in new.allow_read)
    new = settled(settings, new, given, find_interpreter(""))
    python = new.python if new.cluster else find_interpreter(new.python)
    return replace(new, python=python, allow_read=allow_read), plugins


def host_of(settings: Settings) -> Host:
    return Host(
        python=settings.python,
        sandbox=settings.sandbox,
        workers=settings.workers,
        allow_read=settings.allow_read,
        allow_env=settings.allow_env,
        allow_network=settings.allow_network,
        cluster=cluster_of(settings),
    )


def _leaves_server(old: Any, new: Any) -> bool:
    """Whether the new models all name a provider that no old one did, so that the old server is not theirs."""
    before = {provider_of(name) for name in ([old] if isinstance(old, str) else old)}
    return all(provider_of(name) not in {None, *before} for name in ([new] if isinstance(new, str) else new))


def find_interpreter(python: str) -> str:
    """A path that is not resolved, since a virtual environment's interpreter is a link."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not python:
        return (active and shutil.which("python", path=f"{active}/bin")) or sys.executable
    path = Path(python).expanduser()
    found = shutil.which(str(path / "bin" / "python") if path.is_dir() else str(path))
    if found is None:
        raise InputError(f"There is no Python at '{python}'. Give --python an interpreter or a virtual environment.")
    return str(Path(found).absolute())

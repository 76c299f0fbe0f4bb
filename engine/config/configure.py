"""A run's settings, from the defaults, the task, the user's file and the user's flags, in rising order."""

import secrets
from pathlib import Path

from msgspec.structs import replace

from ...paths import expanded
from ..cluster.settings import cluster_of, settled
from ..errors import InputError, unknown
from ..models.providers import provider_of
from ..policies.registry import SEARCH_METHODS, Plugins
from ..registry import is_model, model_of
from ..settings import Settings
from ..tasks.contract import Host, LoadedTask
from ..tasks.interpreter import find_interpreter
from ..tasks.loading import load_task
from .overrides import Overrides, split_task, with_overrides
from .plugins import load_plugins, locate
from .trust import powers
from .user_file import user_settings


def for_new_run(suggested: Overrides, given: Overrides) -> tuple[Settings, Plugins]:
    if "search" in suggested and str(suggested["search"]) not in SEARCH_METHODS:
        raise InputError(f"A task may not choose the search method '{suggested['search']}'. Give it with --search.")
    try:
        settings = with_overrides(Settings(seed=secrets.randbelow(2**31)), suggested, {})
    except InputError as error:
        raise InputError(f"In the task's settings: {error}") from None
    if overreach := powers(settings):
        raise InputError(f"A task may not set {', '.join(overreach)}. Remove that from its files, and use a flag.")
    own = user_settings()
    if "models" in own and "models" in given:
        usual = with_overrides(settings, {}, {}, {"models": own["models"]})
        if _leaves_server(usual, with_overrides(settings, {"models": given["models"]}, {})):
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
    allowed = with_overrides(Settings(), {key: value for key, value in chosen.items() if key == "allow_read"}, {})
    return load_task(source, evaluator, config, for_task, python, allowed.allow_read)


def changed(settings: Settings, flags: Overrides, own: Overrides | None = None) -> tuple[Settings, Plugins]:
    """Settings that the user stands behind, with their further changes."""
    given = {**(own or {}), **flags}
    search = locate(str(given.get("search", settings.search)))
    plugins = load_plugins(search)
    new = with_overrides(settings, {**flags, "search": search}, plugins, own)
    for name in new.per_model.keys() - {*new.models, *new.language_models}:
        if any(key.startswith(f"model.{name}.") for key in flags):
            raise unknown("model", name, new.models)
    if _leaves_server(settings, new):
        kept = {key: value for key, value in new.model.items() if not key.endswith("_url") or f"model.{key}" in given}
        new = replace(new, model=kept)
    allow_read = tuple(str(expanded(path).absolute()) for path in new.allow_read)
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


def _leaves_server(old: Settings, new: Settings) -> bool:
    """Whether the new models all name a provider that no old one did, so that the old server is not theirs."""
    names = [model_of(name) for name in new.models if is_model(name)]
    providers = {provider_of(name) for name in names if not name.startswith("command:")}
    return bool(providers) and providers.isdisjoint({None, *(provider_of(model_of(name)) for name in old.models)})

"""Applying `KEY=VALUE` to a run's settings, whether from flags, the user's file or a task."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import msgspec

from ..errors import InputError, unknown
from ..models.model import ModelOptions
from ..policies.policy import Policy
from ..policies.registry import ALLOCATORS, BUILT_IN, SEARCH_METHODS, Plugins, built_in, create, options_class, roles
from ..registry import AGENT, is_agent, is_model, model_of
from ..settings import Settings
from .keys import canonical, dotted, slug
from .user_file import settings_file
from .values import Typed, best_reading, convert

Overrides = Mapping[str, Any]
"""Values by dotted key: `budget`, `model.temperature`, `model.NAME.weight`, `mcts.exploration`, `task.seconds`."""

_NESTED = ("model", "per_model", "options")
_PLAIN = [name for name in Settings.__struct_fields__ if name not in _NESTED]


def parse_assignment(assignment: str) -> tuple[str, Typed]:
    key, equals, value = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as --set model.temperature=0.7, not '{assignment}'.")
    return canonical(key), Typed(value)


def split_task(given: Overrides) -> tuple[dict[str, Any], dict[str, Any]]:
    """The overrides of the task, less their prefix, and those of the run."""
    task = {key[5:]: best_reading(value) for key, value in given.items() if key.startswith("task.")}
    return task, {canonical(key): value for key, value in given.items() if not key.startswith("task.")}


def with_overrides(settings: Settings, given: Overrides, plugins: Plugins, own: Overrides | None = None) -> Settings:
    """`own` is what the user's file has, and gives way to `given`."""
    data = msgspec.json.decode(msgspec.json.encode(settings))
    policies = {kind.name: kind for kind in plugins.values()}
    for key, value in {**(own or {}), **given}.items():
        try:
            _assign(data, canonical(key), value, policies)
        except InputError as error:
            raise error if key in given else InputError(f"In {settings_file()}: {error}") from None
    data["models"] = list(dict.fromkeys(name.strip() for name in data["models"]))
    data["models"] = _with_agent(data["coder"], data["models"], "coder" in given)
    data |= {role: (data[role] or "").strip() or None for role in ("guide", "planner")}
    if "" in data["models"]:
        raise InputError("A model's name cannot be blank.")
    return _validated(msgspec.convert(data, Settings), plugins)


def _with_agent(coder: str | None, models: list[str], just_set: bool) -> list[str]:
    """The agent works with the models that are marked for it, and if none is, with all."""
    marked = any(map(is_agent, models))
    if not coder:
        if marked and not just_set:
            raise InputError(f"A model named {AGENT}MODEL needs an agent. Add --agent NAME.")
        return list(dict.fromkeys(map(model_of, models)))
    if not any(is_model(model_of(name)) for name in models if is_agent(name) or not marked):
        raise InputError("An agent needs a language model. Add --model PROVIDER/NAME.")
    return [AGENT * (not marked and is_model(name)) + name for name in models]


def without_effect(given: Overrides, settings: Settings) -> list[str]:
    """Notes on the options of what is not in use. They are kept, for a fork that does use it."""
    in_use = set(roles(settings).values())
    sections = {key: slug(key.rpartition(".")[0]) for key in given}
    notes = [
        f"{key} has no effect, as this run does not use {section}."
        for key, section in sections.items()
        if section in BUILT_IN and section in settings.options and section not in in_use
    ]
    if "model.base_url" in given and settings.model.get("base_url") and not settings.prompted and not settings.guide:
        notes.append("--base-url has no effect, as this run calls no model. Name the server's model with --model.")
    return notes


def differences(old: Settings, new: Settings) -> tuple[str, ...]:
    before, after = (dotted(msgspec.to_builtins(each)) for each in (old, new))
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    return tuple(
        f"{key.removeprefix('options.')}: {_shown(before.get(key))} -> {_shown(after.get(key))}" for key in changed
    )


def _shown(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def _validated(settings: Settings, plugins: Plugins) -> Settings:
    if settings.search not in SEARCH_METHODS and settings.search not in plugins:
        raise unknown("search method", settings.search, SEARCH_METHODS)
    if settings.allocator not in ALLOCATORS:
        raise unknown("allocator", settings.allocator, ALLOCATORS)
    for name in settings.options:
        if kind := _policy(name, {kind.name: kind for kind in plugins.values()}):
            try:
                create(kind, settings)
            except msgspec.ValidationError as error:
                raise InputError(f"The settings of {name} do not fit together: {error}.") from error
    return settings


def _assign(data: dict[str, Any], key: str, value: Any, policies: Mapping[str, type[Policy]]) -> None:
    section, _, field = key.rpartition(".")
    head, _, name = section.partition(".")
    if not section and field in _PLAIN:
        data[field] = convert(key, value, field, Settings)
    elif head == "model" and field in ModelOptions.__struct_fields__:
        target = data["per_model"].setdefault(name, {}) if name else data["model"]
        target[field] = convert(key, value, field, ModelOptions)
    elif (kind := _policy(section, policies)) and field in options_class(kind).__struct_fields__:
        data["options"].setdefault(kind.name, {})[field] = convert(key, value, field, options_class(kind))
    else:
        raise _unknown_setting(key, policies)


def _policy(name: str, plugins: Mapping[str, type[Policy]]) -> type[Policy] | None:
    return plugins.get(name) or (built_in(slug(name)) if slug(name) in BUILT_IN else None)


def _unknown_setting(key: str, plugins: Mapping[str, type[Policy]]) -> InputError:
    section, _, field = key.rpartition(".")
    section = "model" if section.startswith("model.") else section
    policies = {name: built_in(name) for name in BUILT_IN} | dict(plugins)
    fields = {name: options_class(kind).__struct_fields__ for name, kind in policies.items()}
    fields["model"] = ModelOptions.__struct_fields__
    if section in fields:
        keys = [key.removesuffix(field) + each for each in get_close_matches(field, fields[section])]
        otherwise = f"The options of {section} are: {', '.join(fields[section]) or 'none'}."
    else:
        known = [*_PLAIN, *(f"{name}.{each}" for name, own in fields.items() for each in own)]
        keys = get_close_matches(key, known, cutoff=0.75)
        if field in ModelOptions.__struct_fields__:
            keys.insert(len(keys) if section else 0, f"model.{key}")
        keys += [each for each in known if each.rpartition(".")[2] == field]
        otherwise = "docs/settings.md lists them."
    return InputError(f"Unknown setting '{key:.200}'. " + (f"Did you mean '{keys[0]:.200}'?" if keys else otherwise))

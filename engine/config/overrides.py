"""Settings as users type them: `KEY=VALUE`, from flags, from their own settings file, or suggested by a task."""

import math
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, ValuesView
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from ...paths import config_folder
from ..errors import InputError, unknown
from ..models.model import ModelOptions
from ..models.secrets import redact
from ..policies.policy import Policy
from ..policies.registry import ALLOCATORS, BUILT_IN, SEARCH_METHODS, Plugins, built_in, create, options_class, roles
from ..registry import AGENT, is_agent, is_model, model_of
from ..settings import Settings

Overrides = Mapping[str, Any]
"""Values by dotted key: `budget`, `model.temperature`, `model.NAME.weight`, `mcts.exploration`, `task.seconds`."""

_NESTED = ("model", "per_model", "options")
_PLAIN = [name for name in Settings.__struct_fields__ if name not in _NESTED]
_PATHS = ("search", "python", "allow_read", "coder_read", "cluster", "cluster_ca", "cluster_cert", "cluster_key")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text",
    "array": "a list",
    "object": "a JSON object",
}

MAX_FILE = 2**16
MAX_DOTS = 200
"""In one line of the user's file. tomllib's memory grows with the square of a key's dots."""
MAX_VALUE = 100_000
MAX_DEPTH = 16


class Typed(str):
    """A value from the command line, whose type is known only once its key is."""

    def readings(self) -> Iterator[Any]:
        word = self.strip().lower()
        if word in (words := {"none": None, "null": None, "true": True, "false": False, "yes": True, "no": False}):
            yield words[word]
        if word in ("none", "null"):
            yield from ([], {})
        for parse in (int, float, msgspec.json.decode):
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                yield parse(str(self))
        yield str(self)
        yield word
        parts = [part.strip() for part in self.split(",") if part.strip()]
        yield [next(Typed(part).readings()) for part in parts]
        yield parts


def parse_assignment(assignment: str) -> tuple[str, Typed]:
    key, equals, value = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as --set model.temperature=0.7, not '{assignment}'.")
    return _canonical(key), Typed(value)


def parse_duration(text: str) -> float:
    """A number may lack its unit only if it stands alone: "1h30" could mean minutes or seconds."""
    number = r"((?>\d+\.?\d*|\.\d+))"
    if not re.fullmatch(rf"{number}|(?:{number}\s*[smhd]\s*)++", text.strip().lower()):
        raise InputError(f"{text!r:.80} is not a duration. Write it like 90s, 30m, 2h or 1h30m.")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(rf"{number}\s*([smhd]?)", text.lower()))


def split_task(given: Overrides) -> tuple[dict[str, Any], dict[str, Any]]:
    """The overrides of the task, less their prefix, and those of the run."""
    task = {key[5:]: _best_reading(value) for key, value in given.items() if key.startswith("task.")}
    return task, {_canonical(key): value for key, value in given.items() if not key.startswith("task.")}


def user_settings() -> dict[str, Any]:
    """The user's own defaults, for new runs."""
    path = _settings_file()
    if not os.access(path, os.F_OK):
        return {}
    try:
        if path.stat().st_size > MAX_FILE:
            raise ValueError(f"it is larger than {MAX_FILE >> 10} KB")
        text = path.read_text(encoding="utf-8-sig")
        if any(line.count(".") > MAX_DOTS for line in text.split("\n")):
            raise ValueError(f"a line has more than {MAX_DOTS} dots")
        return {_canonical(key): value for key, value in dotted(tomllib.loads(text)).items()}
    except (OSError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"Cannot read {path} as TOML in UTF-8: {cause}.") from error


def with_overrides(settings: Settings, given: Overrides, plugins: Plugins, own: Overrides | None = None) -> Settings:
    """`own` is what the user's file has, and gives way to `given`."""
    data = msgspec.json.decode(msgspec.json.encode(settings))
    policies = {kind.name: kind for kind in plugins.values()}
    for key, value in {**(own or {}), **given}.items():
        try:
            _assign(data, _canonical(key), value, policies)
        except InputError as error:
            raise error if key in given else InputError(f"In {_settings_file()}: {error}") from None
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
    sections = {key: _slug(key.rpartition(".")[0]) for key in given}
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


def _settings_file() -> Path:
    return config_folder() / "settings.toml"


def _canonical(key: str) -> str:
    """One spelling for each key, so that code can ask whether it was given. Names within it keep their own."""
    section, dot, field = key.strip().rpartition(".")
    head, inner_dot, name = section.partition(".")
    if head == "task":
        return key.strip()
    if head.lower() == "model":
        section = f"model{inner_dot}{name}"
    return section + ("_" if section == "coder" else dot) + field.lower().replace("-", "_")


def _slug(policy: str) -> str:
    return policy.lower().replace("_", "-")


def _assign(data: dict[str, Any], key: str, value: Any, policies: Mapping[str, type[Policy]]) -> None:
    section, _, field = key.rpartition(".")
    head, _, name = section.partition(".")
    if not section and field in _PLAIN:
        value = parse_duration(value) if field in ("max_time", "coder_seconds") and _is_duration(value) else value
        data[field] = _converted(key, value, field, Settings)
    elif head == "model" and field in ModelOptions.__struct_fields__:
        target = data["per_model"].setdefault(name, {}) if name else data["model"]
        target[field] = _converted(key, value, field, ModelOptions)
    elif (kind := _policy(section, policies)) and field in options_class(kind).__struct_fields__:
        data["options"].setdefault(kind.name, {})[field] = _converted(key, value, field, options_class(kind))
    else:
        raise _unknown_setting(key, policies)


def _converted(key: str, value: Any, field: str, struct: type[msgspec.Struct]) -> Any:
    """The first reading of the value that the field takes."""
    declared = next(each.type for each in msgspec.structs.fields(struct) if each.name == field)
    readings = list(value.readings()) if isinstance(value, Typed) else [value, [value]]
    if field == "reasoning_effort" and str(value).strip().lower() == "none" and isinstance(value, Typed):
        readings = ["none"]  # The providers' word for no thinking. `null` unsets it.
    problems = []
    for reading in readings:
        _require_shallow(key, reading)
        try:
            converted = msgspec.to_builtins(msgspec.convert(reading, declared))
            if struct in (Settings, ModelOptions):  # Their checks of one field need no other.
                msgspec.convert({field: converted}, struct)
            _require_recordable(key, converted)
            return msgspec.json.decode(msgspec.json.encode(converted))
        except (ValueError, msgspec.ValidationError, OverflowError, TypeError) as error:
            problems.append(str(error))
    advice = re.sub(r"`(\w+)(?: \| null)?`", lambda found: _TYPE_WORDS.get(found[1], found[0]), problems[0])
    if get_origin(declared) is Literal:
        advice = f"choose from {', '.join(get_args(declared))}"
    is_secret = field.endswith(("url", "key_env", "extra")) or not isinstance(value, str)
    shown = "that value" if is_secret else f"{redact(value)!r:.80}"
    raise InputError(f"{key} cannot be {shown}: {advice.partition(', got')[0]}.")


def _levels(value: Any) -> Iterator[list[Any]]:
    """The value, then all that it holds, then all that those hold."""
    level = [value]
    while level:
        yield level
        holders = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in holders if isinstance(each, ValuesView | list | tuple) for item in each]


def _require_shallow(key: str, value: Any) -> None:
    if next(islice(_levels(value), MAX_DEPTH + 1, None), None):
        raise InputError(f"{key} is nested more than {MAX_DEPTH} deep.")


def _require_recordable(key: str, value: Any) -> None:
    """Settings go into the log as JSON, and into its snapshots as MessagePack."""
    parts = list(chain.from_iterable(_levels(value)))
    if not all(abs(each) < (2**63 if type(each) is int else math.inf) for each in parts if type(each) in (int, float)):
        raise ValueError("a number must be finite, and fit into 64 bits")
    if len(msgspec.json.encode(value).decode()) > MAX_VALUE:
        raise InputError(f"{key} has more than {MAX_VALUE:,} characters.")
    text = "\n".join(each for each in parts if isinstance(each, str))
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    if key not in _PATHS and redact(text) != text:
        raise InputError(
            f"Settings are recorded in the log, so {key} must not hold a key. Put that in an environment variable."
        )
    if key == "allow_env" and not all(re.fullmatch(r"[^=,\s]+", name) for name in value):
        raise InputError("--allow-env takes the name of one variable, without its value. Repeat it for more.")


def _is_duration(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() not in ("none", "null")


def _best_reading(value: Any) -> Any:
    return next(value.readings()) if isinstance(value, Typed) else value


def _policy(name: str, plugins: Mapping[str, type[Policy]]) -> type[Policy] | None:
    return plugins.get(name) or (built_in(_slug(name)) if _slug(name) in BUILT_IN else None)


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


def dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A model's `extra` and a policy's option stay whole, though they may be tables."""
    flat: dict[str, Any] = {}
    of_policy = _slug(prefix.removeprefix("options.").removesuffix(".")) in BUILT_IN
    for key, value in table.items():
        is_section = isinstance(value, dict) and key != "extra" and not of_policy
        flat |= dotted(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat

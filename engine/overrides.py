"""Settings as users type them: `KEY=VALUE`, from flags, from their own settings file, or suggested by a task."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from .errors import InputError, unknown
from .generators.model import ModelOptions
from .policy import Policy
from .registry import ALLOCATORS, BUILT_IN, SEARCH_METHODS, Plugins, built_in, create, options_class
from .settings import Settings

Overrides = Mapping[str, Any]
"""Values by dotted key: `budget`, `model.temperature`, `model.NAME.weight`, `mcts.exploration`, `task.seconds`."""

_NESTED = ("model", "per_model", "options")
_PLAIN = [name for name in Settings.__struct_fields__ if name not in _NESTED]
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Typed(str):
    """A value from the command line, whose type is known only once its key is."""

    def readings(self) -> Iterator[Any]:
        word = self.strip().lower()
        if word in (words := {"none": None, "null": None, "true": True, "false": False, "yes": True, "no": False}):
            yield words[word]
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
    return key.strip(), Typed(value)


def parse_duration(text: str) -> float:
    part = r"(\d+\.?\d*|\.\d+)\s*([smhd]?)\s*"
    if not re.fullmatch(f"(?:(?>{part}))+", text.strip().lower()):
        raise InputError(f"'{text}' is not a duration. Write it like 90s, 30m or 2h.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text.lower()))


def split_task(given: Overrides) -> tuple[dict[str, Any], dict[str, Any]]:
    """The overrides of the task, less their prefix, and those of the run."""
    task = {key[5:]: _best_reading(value) for key, value in given.items() if key.startswith("task.")}
    return task, {key: value for key, value in given.items() if not key.startswith("task.")}


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "evolog"


def user_settings() -> dict[str, Any]:
    """The user's own defaults, for new runs."""
    path = config_folder() / "settings.toml"
    try:
        return _dotted(tomllib.loads(path.read_text(encoding="utf-8-sig"))) if os.access(path, os.F_OK) else {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as TOML in UTF-8: {error}.") from error


def with_overrides(settings: Settings, given: Overrides, plugins: Plugins) -> Settings:
    data = msgspec.json.decode(msgspec.json.encode(settings))
    policies = {kind.name: kind for kind in plugins.values()}
    for key, value in given.items():
        section, _, field = key.rpartition(".")
        field = field.lower().replace("-", "_")
        if not section and field in _PLAIN:
            value = parse_duration(value) if field == "max_time" and _is_duration(value) else value
            data[field] = _converted(key, value, field, Settings)
        elif section.partition(".")[0] == "model" and field in ModelOptions.__struct_fields__:
            name = section.partition(".")[2]
            target = data["per_model"].setdefault(name, {}) if name else data["model"]
            target[field] = _converted(key, value, field, ModelOptions)
        elif (kind := _policy(section, policies)) and field in options_class(kind).__struct_fields__:
            data["options"].setdefault(kind.name, {})[field] = _converted(key, value, field, options_class(kind))
        else:
            raise unknown("setting", key, _keys(policies))
    data["models"] = list(dict.fromkeys(name.strip() for name in data["models"]))
    return _validated(msgspec.convert(data, Settings), plugins)


def differences(old: Settings, new: Settings) -> tuple[str, ...]:
    before, after = (_dotted(msgspec.to_builtins(each)) for each in (old, new))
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


def _converted(key: str, value: Any, field: str, struct: type[msgspec.Struct]) -> Any:
    """The first reading of the value that the field takes."""
    declared = next(each.type for each in msgspec.structs.fields(struct) if each.name == field)
    readings = list(value.readings()) if isinstance(value, Typed) else [value, [value]]
    problems = []
    for reading in readings:
        try:
            converted = msgspec.to_builtins(msgspec.convert(reading, declared))
            if struct in (Settings, ModelOptions):  # Their checks of one field need no other.
                msgspec.convert({field: converted}, struct)
            return msgspec.json.decode(msgspec.json.encode(converted))
        except (msgspec.ValidationError, OverflowError, UnicodeError) as error:
            problems.append(str(error))
    shown = "that value" if field.endswith(("url", "key_env")) else repr(value)
    advice = problems[0].replace("`int`", "a whole number").replace("`int | null`", "a whole number")
    if get_origin(declared) is Literal:
        advice = f"choose from {', '.join(get_args(declared))}"
    raise InputError(f"{key} cannot be {shown}: {advice}.")


def _is_duration(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() not in ("none", "null")


def _best_reading(value: Any) -> Any:
    return next(value.readings()) if isinstance(value, Typed) else value


def _policy(name: str, plugins: Mapping[str, type[Policy]]) -> type[Policy] | None:
    return plugins.get(name) or (built_in(slug) if (slug := name.lower().replace("_", "-")) in BUILT_IN else None)


def _keys(plugins: Mapping[str, type[Policy]]) -> list[str]:
    policies = {name: built_in(name) for name in BUILT_IN} | dict(plugins)
    return [
        *_PLAIN,
        *(f"model.{field}" for field in ModelOptions.__struct_fields__),
        *(f"{name}.{field}" for name, kind in policies.items() for field in options_class(kind).__struct_fields__),
    ]


def _dotted(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) and key != "extra" else {prefix + key: value}
        )
    return flat

"""The settings of a task that are recorded in `Task.spec`, and the user's changes to them."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar, get_args

import msgspec
from msgspec import Meta

from ...eventlog.events.task import Direction
from ..errors import InputError, unknown

MAX_NESTING = 16

Seconds = Annotated[float, Meta(gt=0, le=30 * 86400)]
Score = Annotated[float, Meta(gt=-1e300, lt=1e300)]
Size = Annotated[int, Meta(gt=0, le=1 << 30)]


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Limits(Table, frozen=True):
    seconds: Seconds = 10.0
    """For one run of the candidate: each case has as long."""
    cpu_seconds: Seconds | None = None
    """Processor time for one run, as contest judges count it."""
    memory_mb: Size = 4096
    processes: Size = 128
    output_kb: Size = 16
    disk_mb: Size = 1024
    answer_mb: Size = 64
    build_seconds: Seconds = 120.0
    checker_seconds: Seconds = 120.0


class Needs(Table, frozen=True):
    """What a task asks for beyond its own files. All but the GPU take the user's consent."""

    read: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    network: bool = False
    gpu: bool = False


class Spec(Table, frozen=True):
    """What every format has."""

    direction: Direction = "maximize"
    max_score: Score | None = None
    noisy: bool = False
    data: tuple[str, ...] = ()
    """Files that are kept out of the log, and held by reference."""
    limits: Limits = Limits()
    needs: Needs = Needs()

    unscored: ClassVar[tuple[str, ...]] = ("max_score", "noisy", "data", "limits", "needs")

    def scoring(self) -> dict[str, Any]:
        """The settings that decide scores."""
        settings = msgspec.to_builtins(self) | {"gpu": self.needs.gpu}
        return {key: value for key, value in settings.items() if key not in self.unscored}


S = TypeVar("S", bound=Spec)
_PARTS: dict[str, type[Table]] = {"limits": Limits, "needs": Needs}


def parse_spec(
    kind: type[S], given: Mapping[str, Any], overrides: Mapping[str, Any], where: str, also: tuple[str, ...] = ()
) -> S:
    """Check a task's settings, with the user's `--set task.KEY=VALUE` laid over them.

    `also` has the keys that the caller has read already.
    """
    require_plain(given, where)
    raw: dict[str, Any] = msgspec.to_builtins(_convert(kind, given, where, also))
    tables = {name: raw[name] for name in (*_PARTS, "parameters") if name in raw}
    places: dict[str, tuple[dict[str, Any], str]] = {key: (raw, key) for key in raw if key not in tables}
    for name, values in tables.items():
        places |= {alias: (values, key) for key in values for alias in (key, f"{name}.{key}")}
    for key, value in overrides.items():
        if key not in places:
            raise unknown("setting", f"task.{key}", (f"task.{name}" for name in places if "." not in name))
        table, name = places[key]
        if table is raw.get("parameters"):
            table[name] = _like(table[name], value, key)
        elif isinstance(value, str) and isinstance(table[name], list | tuple):
            table[name] = [item.strip() for item in value.split(",") if item.strip()]
        else:
            table[name] = value
    require_plain(raw, "--set task")
    return _convert(kind, raw, "--set task")


def require_plain(value: Any, where: str, path: tuple[str, ...] = ()) -> None:
    """Refuse what the log could not give back as it is."""
    if len(path) > MAX_NESTING:
        raise InputError(f"{where}: `{path[0]}` is nested more than {MAX_NESTING} deep.")
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            require_plain(item, where, (*path, str(key)))
    elif isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{where}: `{'.'.join(path)}` must be a finite number, such as 1e100.")
    elif isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise InputError(f"{where}: `{'.'.join(path)}` does not fit in 64 bits. Give it as text, in quotes.")


def recorded_spec(kind: type[S], spec: Mapping[str, Any]) -> S:
    return _convert(kind, spec.get("settings", {}), "The recorded task")


def places_of(kind: type[Spec], also: tuple[str, ...] = ()) -> dict[str, str]:
    """Where in task.toml each key belongs."""
    places = {key: f"under [{name}]" for name, part in _PARTS.items() for key in part.__struct_fields__}
    return places | dict.fromkeys((*kind.__struct_fields__, *also), "at the top, above every [table]")


def _convert(kind: type[S], raw: Mapping[str, Any], where: str, also: tuple[str, ...] = ()) -> S:
    homes = places_of(kind, also)
    parts: dict[str, type[Table]] = {"": kind, **_PARTS}
    for name, fields in parts.items():
        table = raw.get(name) if name else raw
        for key in table if isinstance(table, Mapping) else ():
            if key not in fields.__struct_fields__:
                problem = f"'{key}' belongs {homes[key]}." if key in homes else unknown("key", key, homes)
                raise InputError(f"{where}: {problem}")
    direction = str(raw.get("direction", "maximize")).lower().replace("ise", "ize")
    if direction not in get_args(Direction):
        raise InputError(f"{where}: {unknown('direction', direction, get_args(Direction))}")
    try:
        return msgspec.convert({**raw, "direction": direction}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {str(error).replace('`$.', '`')}.") from None


def _like(default: Any, value: Any, key: str) -> Any:
    """A parameter keeps the type that the task gave it."""
    try:
        return str(value) if isinstance(default, str) else msgspec.convert(value, type(default), strict=False)
    except msgspec.ValidationError:
        raise InputError(f"task.{key} must be like {default!r}, not {value!r}.") from None

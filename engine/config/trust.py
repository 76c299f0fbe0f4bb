"""Settings that reach beyond the sandbox come from the user alone, never from a task or from someone else's log.

The user's word is remembered outside the log, as an empty file named after the log, the run and those settings.
"""

import hashlib
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from ...eventlog.events import Task
from ...eventlog.reader import Log
from ...paths import state_folder
from ..errors import InputError
from ..policies.registry import SEARCH_METHODS
from ..registry import model_of
from ..settings import HOST_SETTINGS, Settings
from .overrides import Overrides

_MODEL_SETTINGS = ("base_url", "api_key_env", "input_price", "output_price", "extra")
"""They decide where a key goes, and what a call is thought to cost."""


def powers(settings: Settings) -> dict[str, Any]:
    """The settings in force that only the user may give, by key."""
    defaults = Settings()
    found = {key: getattr(settings, key) for key in HOST_SETTINGS if getattr(settings, key) != getattr(defaults, key)}
    if settings.sandbox != "none":
        found.pop("sandbox", None)
    if any(model_of(name).strip().startswith("command:") for name in settings.models):
        found["models"] = settings.models
    found |= {key: value for key in ("coder", "coder_read") if (value := getattr(settings, key))}
    for role, name in (("guide", settings.guide), ("planner", settings.planner)):
        if name and name.strip().startswith("command:"):
            found[role] = name
    if settings.search not in SEARCH_METHODS:
        found["search"] = settings.search
    tables = {"model": settings.model} | {f"model.{name}": table for name, table in settings.per_model.items()}
    for section, table in tables.items():
        found |= {f"{section}.{key}": table[key] for key in _MODEL_SETTINGS if table.get(key) not in (None, {})}
    return found


def remember(log: Log, run: str, settings: Settings) -> None:
    _leave(_mark(log, run, sorted(powers(settings).items())))


def is_trusted(log: Log, run: str, settings: Settings) -> bool:
    return os.access(_mark(log, run, sorted(powers(settings).items())), os.F_OK)


def remember_folder(log: Log, run: str, task: Task) -> None:
    _leave(_mark(log, run, task.source))


def knows_folder(log: Log, run: str, task: Task) -> bool:
    return os.access(_mark(log, run, task.source), os.F_OK)


def inherit(log: Log, run: str, settings: Settings, given: Overrides, what: str = "") -> tuple[Settings, list[str]]:
    """A recorded run's settings as far as this user stands behind them, and notes on what was dropped."""
    if is_trusted(log, run, settings):
        return settings, []
    unconfirmed = {key: value for key, value in powers(settings).items() if key not in given}
    if "models" in given:  # Another model needs none of the old one's settings.
        for key in [key for key in unconfirmed if key.startswith("model.")]:
            del unconfirmed[key]
    needed = {key: value for key, value in unconfirmed.items() if key not in HOST_SETTINGS}
    if needed:
        what = what or f"Run '{run}'"
        raise InputError(
            f"{what} was not started by you in this file, and its settings can run code, send keys or hide cost."
            f" If you trust them, give them yourself: {' '.join(_flag(*each) for each in needed.items())}"
        )
    defaults = Settings()

    def harmless(table: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if key not in _MODEL_SETTINGS}

    stripped = msgspec.structs.replace(
        settings,
        model=harmless(settings.model),
        per_model={name: harmless(table) for name, table in settings.per_model.items()},
        **{key: getattr(defaults, key) for key in unconfirmed},
    )
    dropped = " ".join(_flag(*each) for each in unconfirmed.items())
    return stripped, [f"This run came from elsewhere, so these apply only if you give them: {dropped}"] * bool(dropped)


def _flag(key: str, value: Any) -> str:
    if key == "models":
        return " ".join(f"--model {shlex.quote(name)}" for name in value)
    if key in ("model.base_url", "search", "python", "sandbox", "cluster"):
        return f"--{key.removeprefix('model.').replace('_', '-')} {shlex.quote(value)}"
    return "--set " + shlex.quote(f"{key}={value if isinstance(value, str) else msgspec.json.encode(value).decode()}")


def _leave(mark: Path) -> None:
    with suppress(OSError):  # With no home to write to, the user gives the flags again on resuming.
        mark.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        mark.touch()


def _mark(log: Log, run: str, consent: object) -> Path:
    (first_hash,) = log.rows("SELECT hash FROM events WHERE run = ? ORDER BY seq LIMIT 1", (run,))[0]
    subject = ascii((str(log.path), run, first_hash, consent))
    return state_folder() / "trusted" / hashlib.sha256(subject.encode()).hexdigest()[:32]

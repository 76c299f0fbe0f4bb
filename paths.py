"""Paths as people type them, and the user's own folders."""

import os
import tempfile
from functools import cache
from pathlib import Path


def expanded(typed: str | os.PathLike[str]) -> Path:
    """With `~` spelled out. `Path.expanduser` would fail on a name such as `~draft`, which is no user's."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or _home() / ".config") / "evolog"


def state_folder() -> Path:
    """Where evolog remembers what is this user's own."""
    return Path(os.environ.get("XDG_STATE_HOME") or _home() / ".local" / "state") / "evolog"


def _home() -> Path:
    """A user with no home, as under `docker run --user`, gets one that lasts as long as this process."""
    home = expanded("~")
    return home if home.is_absolute() else Path(_temporary_home().name)


@cache
def _temporary_home() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="evolog-home-")

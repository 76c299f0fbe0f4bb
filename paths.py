"""Paths as people type them, and the user's own folders."""

import os
from pathlib import Path


def expanded(typed: str | os.PathLike[str]) -> Path:
    """With `~` spelled out. `Path.expanduser` would fail on a name such as `~draft`, which is no user's."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "evolog"


def state_folder() -> Path:
    """Where evolog remembers what is this user's own."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "evolog"

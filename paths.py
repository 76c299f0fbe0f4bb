"""Paths as people type them."""

import os
from pathlib import Path


def expanded(typed: str | os.PathLike[str]) -> Path:
    """With `~` spelled out. `Path.expanduser` would fail on a name such as `~draft`, which is no user's."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111

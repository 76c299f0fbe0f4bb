"""The user's own settings.toml."""

import os
import tomllib
from pathlib import Path
from typing import Any

from ...paths import config_folder
from ..errors import InputError
from .keys import canonical, dotted

MAX_FILE = 2**16
MAX_DOTS = 200
"""In one line of the user's file. tomllib's memory grows with the square of a key's dots."""


def settings_file() -> Path:
    return config_folder() / "settings.toml"


def user_settings() -> dict[str, Any]:
    """The user's own defaults, for new runs."""
    path = settings_file()
    if not os.access(path, os.F_OK):
        return {}
    try:
        if path.stat().st_size > MAX_FILE:
            raise ValueError(f"it is larger than {MAX_FILE >> 10} KB")
        text = path.read_text(encoding="utf-8-sig")
        if any(line.count(".") > MAX_DOTS for line in text.split("\n")):
            raise ValueError(f"a line has more than {MAX_DOTS} dots")
        return {canonical(key): value for key, value in dotted(tomllib.loads(text)).items()}
    except (OSError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"Cannot read {path} as TOML in UTF-8: {cause}.") from error

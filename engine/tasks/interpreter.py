"""The Python that runs a task."""

import os
import shutil
import sys
from pathlib import Path

from ...paths import expanded
from ..errors import InputError


def find_interpreter(python: str) -> str:
    """A path that is not resolved, since a virtual environment's interpreter is a link."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not python:
        return (active and shutil.which("python", path=f"{active}/bin")) or sys.executable
    path = expanded(python)
    found = shutil.which(str(path / "bin" / "python") if path.is_dir() else str(path))
    if found is None:
        raise InputError(f"There is no Python at '{python}'. Give --python an interpreter or a virtual environment.")
    return str(Path(found).absolute())

"""Runs a build command, and packs the files that it leaves."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any


def build(command: str, pack: str) -> dict[str, Any]:
    """The command's exit code and, if that is 0, the name, size and mode of each file in `pack`."""
    code = subprocess.run(["/bin/sh", "-c", command], stderr=subprocess.STDOUT).returncode
    files = [] if code else _files_in(Path())
    with Path(pack).open("wb") as packed:
        listing = [(str(file), packed.write(file.read_bytes()), file.stat().st_mode & 0o777) for file in files]
    return {"code": code, "files": listing}


def _files_in(folder: Path) -> list[Path]:
    """Links are the task's own files, and dot folders are the compiler's caches."""
    paths = [path for path in sorted(folder.iterdir()) if not path.is_symlink() and path.name[0] != "."]
    return [file for path in paths for file in (_files_in(path) if path.is_dir() else [path]) if file.is_file()]

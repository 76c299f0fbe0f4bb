"""What a job's probes are told, and the file of JSON lines to which each process writes what they find."""

from __future__ import annotations

import os
from json import dumps, loads  # By name, since a test may replace a module's functions with mocks.
from os import O_APPEND, O_CREAT, O_WRONLY, SEEK_END, close, getpid, lseek, write
from pathlib import Path
from typing import Any

MAX_BYTES = 32 << 20

_FOLDER = Path(__file__).resolve().parent
_open = os.open
config: dict[str, Any] = loads((_FOLDER / "config.json").read_bytes())


def record(**fields: Any) -> None:
    file = _open(f"{_FOLDER}/{getpid()}.jsonl", O_WRONLY | O_CREAT | O_APPEND, 0o644)
    if lseek(file, 0, SEEK_END) < MAX_BYTES:
        write(file, dumps(fields).encode() + b"\n")
    close(file)

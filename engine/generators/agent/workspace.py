"""An agent's files: a program laid out for it, and what it leaves read back as a program."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....eventlog.events import Task
from ....sandbox import File
from ...programs.edits import Edit, EditError
from ...tasks.packages import find_in_packages
from ...tasks.sources import Read, files_of, program_of
from ...tasks.workspace import BUNDLED

TRIAL_COMMAND = "evolog-try"
FOLDER = "work"
"""The agent's working directory, within its home."""

_TRIAL_SCRIPT = """
import json, os, sys, urllib.request
command, token, *names = sys.argv[1:]
os.chdir(os.path.join(os.path.dirname(command), "..", %r))
files = {name: open(name, encoding="utf-8", errors="replace").read() for name in names if os.path.isfile(name)}
request = urllib.request.Request(os.environ["EVOLOG_SERVER"] + "/trial", json.dumps(files).encode())
request.add_header("x-api-key", token)
sys.stdout.buffer.write(urllib.request.urlopen(request).read() + b"\\n")
"""


def hidden_paths(task: Task, python: str) -> list[Path]:
    """What must stay hidden even if it lies among the system's folders or the interpreter's packages."""
    unreadable = task.spec.get("settings", {}).get("unreadable", ())
    in_packages = [path for name in unreadable for path in find_in_packages(python, name)]
    return [path for path in (Path(task.source), BUNDLED, *in_packages) if path.is_absolute() and path.exists()]


def lay_out(files: Mapping[str, str], python: str, token: str) -> dict[str, bytes | File]:
    start, rest = shlex.join([python, "-ISc", _TRIAL_SCRIPT % FOLDER]), shlex.join([token, *files])
    return {
        f".bin/{TRIAL_COMMAND}": File(f'#!/bin/sh\nexec {start} "$0" {rest}\n'.encode(), 0o755),
        **{f"{FOLDER}/{name}": text.encode(errors="replace") for name, text in files.items()},
    }


def read_back(task: Task, read: Read, base: str, files: Mapping[str, Any], max_length: int) -> Edit:
    """The program in the files that an agent left or sent, which may be anything."""
    given = files_of(task, read, base)
    if missing := [name for name in given if not isinstance(files.get(name), str)]:
        raise EditError(f"{missing[0]} is gone, or is no longer a plain file.")
    if sum(len(files[name]) - len(text) for name, text in given.items()) + len(base) > max_length:
        raise EditError(f"The program has more than the {max_length} characters that max_code_length allows.")
    return program_of(task, read, base, {name: files[name] for name in given})

"""An agent's files: a program laid out for it, and what it leaves read back as a program."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from ....eventlog.events import Task
from ....sandbox import File
from ...errors import InputError
from ...programs import bundle
from ...programs.edits import Edit, EditError
from ...programs.regions import join_lines, split_lines
from ...programs.rewrites import confine
from ...tasks.packages import find_in_packages

TRIAL_COMMAND = "evolog-try"
FOLDER = "work"
"""The agent's working directory, within its home."""
_BUNDLED = Path(__file__).resolve().parents[3] / "examples"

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
    return [path for path in (Path(task.source), _BUNDLED, *in_packages) if path.is_absolute() and path.exists()]


def lay_out(task: Task, code: str, python: str, token: str) -> dict[str, bytes | File]:
    names = bundle.program_files(task)
    texts = bundle.split(task, code) if code else dict.fromkeys(names, "")
    start, rest = shlex.join([python, "-ISc", _TRIAL_SCRIPT % FOLDER]), shlex.join([token, *names])
    return {
        f".bin/{TRIAL_COMMAND}": File(f'#!/bin/sh\nexec {start} "$0" {rest}\n'.encode(), 0o755),
        **{f"{FOLDER}/{name}": text.encode() for name, text in texts.items()},
    }


def read_back(task: Task, base: str, files: Mapping[str, str], max_length: int) -> Edit:
    """The program in these files, with what is fixed in `base` restored. Its plan says if anything had to be."""
    names = bundle.program_files(task)
    if missing := [name for name in names if not isinstance(files.get(name), str)]:
        raise EditError(f"{missing[0]} is gone, or is no longer a plain file.")
    if (length := sum(len(files[name]) for name in names)) > max_length:
        raise EditError(f"The program has {length} characters, and max_code_length allows {max_length}.")
    old = bundle.split(task, base) if base else dict.fromkeys(names, "")
    fitted = {name: confine(split_lines(old[name]), split_lines(files[name]), task.language) for name in names}
    try:
        code = bundle.join({name: join_lines(lines) for name, (lines, _) in fitted.items()})
    except InputError as error:
        raise EditError(str(error)) from None
    if not code.strip():
        raise EditError("The program is empty.")
    dropped = any(was_dropped for _, was_dropped in fitted.values())
    return Edit(code, "(Changes outside the EVOLVE-BLOCK markers were dropped.)" * dropped)

"""Read a Frontier-CS problem: a statement, test data, and a testlib checker or interactor."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..contract import LoadedTask
from ..folder import Folder, read_text
from ..recording import Recording
from ..spec import parse_spec
from .configs import Config
from .native import record_native
from .native_spec import NativeSpec

_PROGRAM = "solution.cpp"
_EMPTY_SOLUTION = """\
#include <bits/stdc++.h>
using namespace std;

int main() {
    // Nothing is solved yet.
    return 0;
}
"""
_UNITS = {"ms": 0.001, "s": 1, "k": 1 / 1024, "m": 1, "g": 1024}


def is_frontier(folder: Folder) -> bool:
    return bool(folder.find("statement.txt") and folder.find("config.yaml"))


def load_frontier(folder: Folder, program: Path | None, overrides: Mapping[str, Any]) -> LoadedTask:
    config = Config(folder.root / str(folder.find("config.yaml")))
    kind = (config.get(str, "type") or "default").lower()
    if kind not in ("default", "interactive"):
        raise InputError(f"{config.path}: `type` is {kind}, and only default and interactive problems can run.")
    seconds = _quantity(config, "time", "2s", ("ms", "s"))
    memory = round(_quantity(config, "memory", "256m", ("k", "m", "g")))
    subtasks = config.get(list[dict[str, Any]], "subtasks") or []
    counts = [task.get("n_cases") for task in subtasks]
    judges = ("interactor", "checker") if kind == "interactive" else ("checker",)
    given = {
        "program": _PROGRAM,
        "checker": config.get(str, *judges) or ("interactor.cc" if kind == "interactive" else "chk.cc"),
        "interactive": kind == "interactive",
        "build": f"g++ -O2 -pipe -std=gnu++17 -o solution {_PROGRAM}",
        "run": "./solution",
        "inputs": ["testdata/*.in"],
        "cases": sum(count for count in counts if isinstance(count, int)),
        "failed_score": 0,
        "max_score": 100,
        # As in its own judge, the limit is on processor time, and the clock allows twice as much.
        "limits": {"cpu_seconds": seconds, "seconds": 2 * seconds, "memory_mb": memory, "answer_mb": 128},
    }
    if "seconds" in overrides or "limits.seconds" in overrides:
        overrides = {"cpu_seconds": None, **overrides}
    spec = parse_spec(NativeSpec, given, overrides, str(config.path))
    rules = (
        f"Write one C++17 program that uses standard input and output. Each of {spec.cases} cases allows "
        f"{spec.limits.cpu_seconds or spec.limits.seconds:g} s and {spec.limits.memory_mb} MB."
    )
    description = f"{folder.text(str(folder.find('statement.txt'))).strip()}\n\n{rules}"
    code = read_text(program) if program else _EMPTY_SOLUTION
    name = f"frontier-cs-{folder.root.name}"
    recording = Recording(folder)
    recording.identities |= {str(folder.find(file)): "" for file in ("statement.txt", "config.yaml")}
    return record_native(recording, spec, {_PROGRAM: code}, name, lambda _: description, "frontier-cs")


def _quantity(config: Config, key: str, usual: str, units: tuple[str, ...]) -> float:
    text = str(config.get(object, key) or usual).lower()
    found = re.fullmatch(rf"(\d{{1,12}}(?:\.\d+)?) ?({'|'.join(units)})(?:i?b)?", text.strip())
    if not found:
        raise InputError(f"{config.path}: `{key}` must be like {usual}, not {text!r:.40}.")
    return float(found[1]) * _UNITS[found[2]]

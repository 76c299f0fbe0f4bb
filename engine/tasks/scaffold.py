"""Start a new task folder."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError

_TASK = '''\
# The model reads the description. {points} and {seconds} are filled in from below.
description = """
Place {points} points in the unit square so that the closest two are as far apart as possible.
`solve(count)` returns a list of `count` (x, y) pairs, within {seconds} seconds.
"""
direction = "maximize"  # or "minimize"
entry = "solve"         # the function of program.py whose result checker.py scores
# cases = 20            # score several instances apart; checker.py's functions can then take `case`
# readable = ["data"]   # files that a candidate may read; it sees no others

[parameters]            # checker.py takes these by name; change one with --set task.points=20
points = 10

[limits]
seconds = 10
memory_mb = 2048
'''

_PROGRAM = """\
import math


# Only the lines between the markers change.
# EVOLVE-BLOCK-START
def solve(count):
    radius = 0.3
    turn = 0.5
    return [(0.5 + radius * math.cos(turn * i), 0.5 + radius * math.sin(turn * i)) for i in range(count)]
# EVOLVE-BLOCK-END
"""

_CHECKER = '''\
"""Runs in a process of its own. A candidate cannot read this file or change what it does."""

import math
from itertools import combinations


def instance(points):
    """What the candidate is called with. Delete this function to call it with nothing."""
    return points


def check(answer, points):
    """Score what the candidate returned. A failed assert rejects it, and the model reads the message."""
    assert isinstance(answer, list) and len(answer) == points, f"Return a list of {points} points."
    for x, y in answer:
        assert 0 <= x <= 1 and 0 <= y <= 1, f"({x}, {y}) lies outside the unit square."
    a, b = min(combinations(answer, 2), key=lambda pair: math.dist(*pair))
    return {
        "score": math.dist(a, b),  # Returning this number alone is enough.
        "feedback": f"The closest points are {a} and {b}.",
        "picture": {"box": [0, 0, 1, 1], "circles": [[x, y, 0.01] for x, y in answer], "lines": [[*a, *b]]},
    }
'''


def init_task(folder: Path) -> list[Path]:
    """Write a small task that runs as it is. Returns the new files."""
    return write_new(folder, {"task.toml": _TASK, "program.py": _PROGRAM, "checker.py": _CHECKER})


def write_new(folder: Path, files: Mapping[str, str]) -> list[Path]:
    """Write all of the files, or none if one is there already."""
    paths = {folder / name: text for name, text in files.items()}
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already, and nothing was written. Choose another folder.")
    try:
        for path, text in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return list(paths)

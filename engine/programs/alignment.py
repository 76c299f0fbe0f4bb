"""Find the regions in a rewrite that has lost its markers, by the fixed lines that it repeats."""

import ast
import re
from collections import Counter
from functools import lru_cache
from itertools import accumulate

from .regions import Region, bodies, fixed_parts, join_lines, unmarked, with_bodies
from .replies import EditError, check_indenting
from .statements import is_code, is_python, margin_of, parse

_UNCLEAR = "It is unclear which part of the code replaces the EVOLVE-BLOCK. Keep the marker lines in place."
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.){0,200}+"|'(?:[^'\\]|\\.)'|//.*""")


def align(parent: list[str], regions: list[Region], new: list[str], language: str) -> list[list[str]]:
    """The regions' new text. With no fixed line in it, the reply is the body of the only region."""
    python = is_python(language)
    key = _python_key if python else _key
    keys = list(map(key, new))
    in_parent, in_new = Counter(map(key, unmarked(parent))), Counter(keys)
    anchors = {k: i for i, k in enumerate(keys) if in_new[k] == in_parent[k] == 1 and re.search(r"\w", k)}
    fixed = [[k for line in unmarked(part) if (k := key(line))] for part in fixed_parts(parent, regions)]
    placed = []
    reached = 0
    for index, old in enumerate(bodies(parent, regions)):
        start = _edge(fixed[index], keys, anchors, 1)
        end = _edge(fixed[index + 1][::-1], keys, anchors, -1)
        if (start is None and index > 0) or (end is None and index < len(regions) - 1):
            raise EditError(_UNCLEAR)
        start, end = start or 0, len(new) if end is None else end + 1
        if not reached <= start < end:
            raise EditError(_UNCLEAR)
        placed.append((_fit_indented if python else _fit_braced)(new[start:end], old))
        reached = end
    # A fixed line that heads a block is in a body only if the reply changed it past recognition.
    heads = {_head(line) for part in fixed_parts(parent, regions) for line in part} - {None}
    heads -= {_head(line) for body in bodies(parent, regions) for line in body}
    if any(_head(line) in heads for body in placed for line in body):
        raise EditError("The reply changes a signature outside the EVOLVE-BLOCK markers, which is fixed.")
    if python and not parse(join_lines(with_bodies(parent, regions, placed))) and parse(join_lines(new)):
        raise EditError(_UNCLEAR)
    return placed


def _key(line: str) -> str:
    return "".join(line.split())


def _python_key(line: str) -> str:
    """A signature is the same whatever its annotations and defaults."""
    return _signature(line) if line.lstrip().startswith("def ") else _key(line)


@lru_cache(maxsize=4096)
def _signature(line: str) -> str:
    tree = parse(f"{line.strip()}\n pass")
    names = tree and [node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)]
    return f"{_head(line)}{names}" if tree else _key(line)


def _head(line: str) -> str | None:
    """The name of the function that this line starts to define."""
    found = re.match(r"\s*+def (\w+)", line) or re.match(r"(?:[\w:<>*&,\[\]]++ ++){1,6}[*&]?(\w+) *\([^;]*$", line)
    return found[1] if found else None


def _edge(fixed: list[str], keys: list[str], anchors: dict[str, int], step: int) -> int | None:
    """Walk from the anchor nearest the region towards it, to the first line that is not fixed text."""
    nearest = next((i for i in reversed(range(len(fixed))) if fixed[i] in anchors), None)
    if nearest is None:
        return None
    at = anchors[fixed[nearest]]
    for expected in fixed[nearest:]:
        if 0 <= at < len(keys) and keys[at] == expected:  # else the reply left this line out
            at += step
            while 0 <= at < len(keys) and not keys[at]:
                at += step
    return at


def _fit_indented(body: list[str], old: list[str]) -> list[str]:
    """Cut the body where it leaves its block, and indent it like the old one."""
    have, want = margin_of(body), margin_of(old)
    end = next((i for i, line in enumerate(body) if is_code(line) and not line.startswith(have)), len(body))
    body = body[:end]
    while body and not body[-1].strip():
        body.pop()
    check_indenting(len(body), want)
    return [want + line.removeprefix(have) if line.strip() else line for line in body]


def _fit_braced(body: list[str], old: list[str]) -> list[str]:
    """Cut the body where it closes a brace of the fixed text."""
    depths, old_depths = _depths(body), _depths(old)
    floor = min(old_depths)
    end = next((i - 1 for i, depth in enumerate(depths) if depth < floor), len(body))
    if depths[end] != old_depths[-1]:
        raise EditError(_UNCLEAR)
    return body[:end]


def _depths(lines: list[str]) -> list[int]:
    """How many braces are open before each line, and after the last."""
    code = (_STRING_OR_COMMENT.sub("", line) for line in lines)
    return list(accumulate((line.count("{") - line.count("}") for line in code), initial=0))

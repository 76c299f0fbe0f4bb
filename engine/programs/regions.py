"""The parts of a program that may change: the lines between EVOLVE-BLOCK markers."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

# A marker is a comment in any language's style, on a line of its own or after code.
_MARKER = re.compile(r"(\W*+)(?:(?:rem|dnl|c)\s++)?EVOLVE-BLOCK-(START|END)\b(.*)", re.I)
_AFTER_CODE = re.compile(r"(?:#|//|/\*|<!--|--|\(\*|[%!;])[#/*!; \t]{0,9}EVOLVE-BLOCK-(?:START|END)[\s*/)>-]*$", re.I)
_HINT = re.compile(r"-(?i:block)-.*")
MAX_MARKED_LINE = 1000
_STRING = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")


class RegionError(ValueError):
    """The markers of a program do not pair up."""


class Region(NamedTuple):
    """`lines[start:end]` may change. The markers themselves lie outside."""

    start: int
    end: int


def split_lines(code: str) -> list[str]:
    """Lines without their ends. Unlike str.splitlines, it breaks only where a compiler would."""
    text = code.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def join_lines(lines: list[str]) -> str:
    return "\n".join(lines) + "\n" if lines else ""


def marker(line: str) -> str | None:
    """Which marker this line is or ends in: "START", "END" or None."""
    found = "-" in line and _MARKER.match(line[len(code_before_marker(line)) :])
    if not found:
        return None
    before, kind, after = found.groups()
    only_mentioned = "EVOLVE-BLOCK-" in after.upper() or any(q in before and q in after for q in "\"'`")
    return None if only_mentioned else kind.upper()


def code_before_marker(line: str) -> str:
    """The code on a line that ends in a marker. It is fixed, as the marker is."""
    found = len(line) < MAX_MARKED_LINE and _HINT.search(line) and not _MARKER.match(line) and _AFTER_CODE.search(line)
    code = line[: found.start()].rstrip() if found else ""
    mentioned = re.search(r"""["`]|(?<![\w&<)\]])'|#(?!\w)|^\s*//|EVOLVE-BLOCK-""", _STRING.sub("", code), re.I)
    return "" if mentioned else code


def markers(lines: list[str]) -> list[tuple[int, str]]:
    """The index and the kind of each."""
    text, found = "\n".join(lines), []
    index = counted = 0
    while hint := _HINT.search(text, counted):
        index += text.count("\n", counted, hint.start())
        counted = hint.end()
        found += [(index, kind)] if (kind := marker(lines[index])) else []
    return found


def unmarked(lines: list[str]) -> list[str]:
    kept = list(lines)
    for index, _ in reversed(markers(lines)):
        kept[index : index + 1] = filter(None, [code_before_marker(lines[index])])
    return kept


def marked_regions(lines: list[str]) -> list[Region]:
    """The marked blocks in order; none if there are no markers."""
    regions = []
    start = None
    for index, kind in markers(lines):
        number = index + 1
        if kind == "START":
            if start is not None:
                raise RegionError(
                    f"EVOLVE-BLOCK-START on line {number} is inside the block opened on line {start}. "
                    "Blocks cannot nest: close the first with EVOLVE-BLOCK-END."
                )
            start = number
        else:
            if start is None:
                raise RegionError(
                    f"EVOLVE-BLOCK-END on line {number} closes no block. Add an EVOLVE-BLOCK-START above it."
                )
            regions.append(Region(start, number - 1))
            start = None
    if start is not None:
        raise RegionError(f"EVOLVE-BLOCK-START on line {start} is never closed. Add an EVOLVE-BLOCK-END below it.")
    return regions


@lru_cache(maxsize=8)
def find_regions(code: str) -> tuple[Region, ...]:
    """What may change in `split_lines(code)`: the marked blocks, or everything if there are no markers."""
    lines = split_lines(code)
    return (*marked_regions(lines),) or (Region(0, len(lines)),)


@lru_cache(maxsize=8)
def has_markers(code: str) -> bool:
    return bool(markers(split_lines(code)))


def bodies(lines: list[str], regions: Sequence[Region]) -> list[list[str]]:
    return [lines[start:end] for start, end in regions]


def fixed_parts(lines: list[str], regions: Sequence[Region]) -> list[list[str]]:
    """The text before, between and after the regions, markers included."""
    edges = [0, *(edge for region in regions for edge in region), len(lines)]
    return [lines[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def with_bodies(lines: list[str], regions: Sequence[Region], new: list[list[str]]) -> list[str]:
    """`lines` with each region's text replaced."""
    parts = zip(fixed_parts(lines, regions), [*new, []], strict=True)
    return list(chain.from_iterable(chain.from_iterable(parts)))

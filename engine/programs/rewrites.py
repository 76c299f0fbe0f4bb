"""Confine a new version of a program to its parent's regions, with or without its markers."""

import re

from .alignment import align
from .definitions import place_by_name, supply_names
from .regions import (
    Region,
    RegionError,
    bodies,
    code_before_marker,
    fixed_parts,
    marked_regions,
    markers,
    unmarked,
    with_bodies,
)
from .replies import EditError
from .statements import is_python, margin_of

_IMPORT = re.compile(r"\s*+(?:#\s*+include\b|import\b|using\s|use\s|extern crate\b|library\(|require\()")
_IMPORTS_COME_FIRST = {"go", "java", "kotlin", "kt", "haskell", "hs", "csharp", "cs", "fortran", "f90"}


def confine(parent: list[str], new: list[str], language: str) -> tuple[list[str], bool]:
    """`parent` with the blocks of `new`, and whether a change outside them was dropped."""
    regions, blocks = marked_regions(parent), _blocks(new)
    if not regions:  # Markers of a model's own making would freeze the rest of the program for its descendants.
        return unmarked(new), False
    if len(blocks) != len(regions):
        raise EditError(f"The program must keep its {len(regions)} EVOLVE-BLOCK(s) and their markers.")
    if fixed_parts(new, blocks) == fixed_parts(parent, regions):  # so there is nothing to drop or to move in
        return new, False
    return _assemble(parent, regions, bodies(new, blocks), new, language, [])


def fit_rewrite(parent: list[str], new: list[str], language: str) -> tuple[list[str], bool]:
    """Like `confine`, for a rewrite that may leave out the markers, the fixed text or unchanged functions."""
    if not any(map(str.strip, parent)):
        return unmarked(new), False
    new = _markers_apart(new, parent)
    regions, blocks = marked_regions(parent), _blocks(new)
    if regions and len(blocks) == len(regions):
        return _assemble(parent, regions, bodies(new, blocks), new, language, parent)
    new = unmarked(new)
    whole = [Region(0, len(parent))]
    placed = place_by_name(parent, regions or whole, new) if is_python(language) else None
    if placed is None:
        placed = align(parent, regions, new, language) if regions else [new]
    return _assemble(parent, regions or whole, placed, new, language, parent)


def _blocks(lines: list[str]) -> list[Region]:
    try:
        return marked_regions(lines)
    except RegionError:
        return []


def _markers_apart(new: list[str], parent: list[str]) -> list[str]:
    """A reply that puts a marker after code means that code as its own, unless the parent does so too."""
    if any(code_before_marker(parent[index]) for index, _ in markers(parent)):
        return new
    apart = list(new)
    for index, _ in reversed(markers(new)):
        if code := code_before_marker(new[index]):
            apart[index : index + 1] = code, new[index].removeprefix(code).strip()
    return apart


def _assemble(
    parent: list[str],
    regions: list[Region],
    placed: list[list[str]],
    new: list[str],
    language: str,
    spare: list[str],
) -> tuple[list[str], bool]:
    """Fill the regions, and move in what their code needs from the rest of `new`, or else from `spare`."""
    if is_python(language):
        placed = supply_names(parent, regions, placed, new, spare)
    else:
        placed = _supply_imports(parent, regions, placed, new, language)
    result = with_bodies(parent, regions, placed)
    return result, bool(set(map(str.strip, unmarked(new))).difference(map(str.strip, unmarked(result)), [""]))


def _supply_imports(
    parent: list[str], regions: list[Region], placed: list[list[str]], new: list[str], language: str
) -> list[list[str]]:
    present = {line.strip() for part in (*fixed_parts(parent, regions), *placed) for line in part}
    added = [line for line in new if _IMPORT.match(line) and line.strip() not in present]
    if not added:
        return placed
    if language in _IMPORTS_COME_FIRST or margin_of(placed[0]):
        raise EditError(
            f"The reply adds {added[0].strip()[:120]!r} outside the EVOLVE-BLOCK markers, where the text is "
            "fixed. Use only what the program already imports."
        )
    return [added + placed[0], *placed[1:]]

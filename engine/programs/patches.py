"""Apply SEARCH/REPLACE blocks. A block must fit exactly one place."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise

from .regions import Region, RegionError, marked_regions, markers
from .replies import EditError, Patch, check_indenting
from .statements import indentation

# From strict to loose; the first way of comparing lines that finds anything decides.
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)
_MAX_MATCHES = 50


class _Misfit(Exception):
    """What is wrong with one block, to follow its number."""


def apply_patches(lines: list[str], patches: list[Patch]) -> list[str]:
    """Apply the blocks in order, each to the result of the one before."""
    lines = list(lines)
    regions = marked_regions(lines)
    for number, patch in enumerate(patches, 1):
        if patch in patches[: number - 1]:  # small models repeat themselves
            continue
        try:
            search, replace = _halves(patch, lines)
            (start, end), replace = _locate(lines, _below(patch.heading, lines, search) or regions, search, replace)
            moves_markers = markers(lines[start:end] + replace)
            lines[start:end] = replace
            shift = len(replace) - (end - start)
            regions = marked_regions(lines) if moves_markers else _shifted(regions, start, shift)
        except RegionError:
            raise EditError(f"SEARCH block {number} adds or removes an EVOLVE-BLOCK marker.") from None
        except _Misfit as error:
            raise EditError(f"SEARCH block {number} {error}") from None
    return lines


def _shifted(regions: list[Region], at: int, shift: int) -> list[Region]:
    return [Region(start + shift * (start > at), end + shift * (end >= at)) for start, end in regions]


def _halves(patch: Patch, lines: list[str]) -> tuple[list[str], list[str]]:
    dividers = patch.dividers
    if len(dividers) > 1:  # an underline in a docstring follows the same line in the program
        pairs = set(pairwise(map(str.strip, lines)))
        block = ["", *map(str.strip, patch.lines)]
        dividers = [at for at in dividers if (block[at], block[at + 1]) not in pairs]
    if len(dividers) != 1:
        raise _Misfit("needs exactly one ======= line between the old text and the new.")
    return _unfenced(patch.lines[: dividers[0]]), _unfenced(patch.lines[dividers[0] + 1 :])


def _below(heading: str, lines: list[str], search: list[str]) -> list[Region]:
    """The first place below a hunk's heading, such as the function that it names, where its old text occurs."""
    starts = [at for at, line in enumerate(lines) if line.strip().startswith(heading)] if heading else []
    if len(starts) != 1 or not any(map(str.strip, search)):
        return []
    return list(islice((found for found in _matches(lines, search, str.strip) if found.start >= starts[0]), 1))


def _unfenced(lines: list[str]) -> list[str]:
    fenced = len(lines) > 1 and lines[0].startswith("```") and lines[-1].rstrip() == "```"
    return lines[1:-1] if fenced else lines


def _locate(lines: list[str], regions: list[Region], search: list[str], replace: list[str]) -> tuple[Region, list[str]]:
    """The lines that a block replaces, and what takes their place."""
    if not any(map(str.strip, search)):
        if len(regions) > 1:
            raise _Misfit("is empty, so it could belong to any EVOLVE-BLOCK. Quote the lines to change.")
        end = regions[0].end if regions else len(lines)
        return Region(end, end), replace
    for compare in _COMPARISONS:
        if found := _only(_matches(lines, search, compare), regions):
            if compare is str.strip:
                replace = _reindented(_trimmed(replace), search, lines[found.start : found.end])
            return found, replace
    if len(search) == 1:  # part of a line
        part = search[0].strip()
        places = [Region(i, i + 1) for i, line in enumerate(lines) if part in line]
        if (found := _only(iter(places), regions)) and lines[found.start].count(part) == 1:
            before, _, after = lines[found.start].partition(part)
            if not (_joined(before, part) or _joined(part, after)) and len(replace) == 1:
                return found, [before + replace[0].strip() + after]
    known = set(map(str.strip, lines))
    absent = next((line.strip() for line in search if line.strip() and line.strip() not in known), None)
    cause = f"it has no line {absent[:120]!r}" if absent else "those lines do not follow one another there"
    raise _Misfit(f"is not in the program: {cause}. Copy whole lines exactly.")


def _joined(left: str, right: str) -> bool:
    """Whether the cut between two texts falls inside a name or a number."""
    return bool(left and right) and all(each.isalnum() or each in "_." for each in (left[-1], right[0]))


def _matches(lines: list[str], search: list[str], compare: Callable[[str], str]) -> Iterator[Region]:
    """Where `search` occurs. The loosest comparison also overlooks blank lines."""
    keys, wanted = list(map(compare, lines)), list(map(compare, search))
    numbers: Sequence[int] = range(len(keys))
    if compare is str.strip:
        numbers = [number for number in numbers if keys[number]]
        keys, wanted = list(filter(None, keys)), list(filter(None, wanted))
    text, needle = ("\n" + "\n".join(each) + "\n" for each in (keys, wanted))
    first = counted = 0
    at = text.find(needle)
    while at >= 0:
        first, counted = first + text.count("\n", counted, at), at
        yield Region(numbers[first], numbers[first + len(wanted) - 1] + 1)
        at = text.find(needle, at + 1)


def _only(matches: Iterator[Region], regions: list[Region]) -> Region | None:
    """The one match. Those in fixed text do not count against one that may change."""
    found = list(islice(matches, _MAX_MATCHES))
    if len(found) < _MAX_MATCHES:
        inside = [m for m in found if any(m.start < end and start < m.end for start, end in regions)]
        found = inside or found
    if len(found) > 1:
        first, second = (match.start + 1 for match in found[:2])
        raise _Misfit(f"matches more than one place (lines {first} and {second}). Add nearby lines to make it unique.")
    return found[0] if found else None


def _trimmed(lines: list[str]) -> list[str]:
    filled = [number for number, line in enumerate(lines) if line.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def _reindented(replace: list[str], search: list[str], matched: list[str]) -> list[str]:
    """Give the new lines the indentation that the program has where the block quoted it wrongly."""
    pairs = zip(filter(str.strip, search), filter(str.strip, matched), strict=True)
    actual: dict[str, str] = {}
    for quoted, line in pairs:
        if actual.setdefault(indentation(quoted), indentation(line)) != indentation(line):
            raise _Misfit("is indented differently from the program. Copy whole lines exactly.")
    depths = {indentation(line) for line in replace if line.strip()}
    if depths and min(depths) in actual.values() and min(depths) not in actual:
        return replace  # only the quotation was off
    check_indenting(len(replace), max(actual.values(), key=len))
    base = min(actual)
    result = []
    for line in replace:
        margin = indentation(line)
        if margin in actual:
            margin = actual[margin]
        elif margin.startswith(base):
            margin = actual[base] + margin.removeprefix(base)
        result.append(margin + line.lstrip() if line.strip() else "")
    return result

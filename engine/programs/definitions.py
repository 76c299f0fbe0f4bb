"""Fit Python code to a parent's regions by the names that it defines."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .regions import Region, bodies, fixed_parts, marked_regions, unmarked, with_bodies
from .replies import EditError, check_indenting
from .statements import Statement, bound, margin_of, text_of, top_level, used


def place_by_name(parent: list[str], regions: list[Region], new: list[str]) -> list[list[str]] | None:
    """The regions' new text. None unless the reply and the regions hold whole statements."""
    old = [top_level(body) for body in bodies(parent, regions)]
    fixed = [top_level(part) for part in fixed_parts(parent, regions)]
    proposed = top_level(new)
    if proposed is None or None in old or None in fixed:
        return None
    if any(part and part[-1].code.endswith(":") for part in fixed):  # the region is a function's whole body
        return None
    inside = [part or [] for part in old]
    own = _without_fixed(proposed, [part or [] for part in fixed], [s for part in inside for s in part])
    homes = {name: index for index, part in enumerate(inside) for name in _defined(part)}
    groups: list[list[Statement]] = [[] for _ in regions]
    waiting: list[Statement] = []
    home = 0 if len(regions) == 1 else None
    for statement in own:  # new helpers go with the next definition that has a home
        waiting.append(statement)
        if known := sorted(statement.binds & homes.keys()):
            home = homes[known[0]]
            groups[home] += waiting
            waiting = []
    if waiting:
        if home is None:
            raise EditError("It is unclear which EVOLVE-BLOCK the code is for. Keep all the markers.")
        groups[home] += waiting
    if len(groups[0]) == len(proposed) and not _is_fragment(groups[0], inside[0]):
        return [new, *bodies(parent, regions)[1:]]
    return [
        _trimmed(text_of(_merged(was, now) if _is_fragment(now, was) else now), body) if now else body
        for was, now, body in zip(inside, groups, bodies(parent, regions), strict=True)
    ]


def merge_by_name(old: list[str], new: list[str]) -> list[str] | None:
    """`old` with the definitions of `new` in the place of its own. None unless names settle where all of it goes."""
    was, now = top_level(old), top_level(new)
    if not was or not now:
        return None
    texts = {statement.text for statement in was}
    now = [s for s in now if s.kind in ("definition", "assignment") or s.text not in texts]
    if any(s.kind in ("main", "other") for s in now) or not _defined(now) & _defined(was):
        return None
    return _trimmed(text_of(_merged(was, now)), old)


def _defined(statements: list[Statement]) -> set[str]:
    return bound([statement for statement in statements if statement.kind != "import"])


def _without_fixed(proposed: list[Statement], fixed: list[list[Statement]], inside: list[Statement]) -> list[Statement]:
    """Leave out the reply's copies of the fixed text, whether faithful or changed."""
    everything = [statement for part in fixed for statement in part]
    if not everything:
        return proposed
    texts = {statement.text for statement in everything} - {statement.text for statement in inside}
    names = _defined([s for s in everything if s.kind in ("definition", "assignment")]) - _defined(inside)
    kinds = {statement.kind for statement in everything} & {"main", "docstring"}
    tail = _defined(fixed[-1]) & names
    own = []
    in_tail = False
    for statement in proposed:
        defines = statement.kind in ("definition", "assignment")
        in_tail = in_tail or (defines and bool(statement.binds & tail))
        copied = statement.text in texts or statement.kind in kinds or (defines and statement.binds & names)
        if not copied and not (in_tail and statement.kind in ("other", "main")):
            own.append(statement)
    return own


def _is_fragment(new: list[Statement], old: list[Statement]) -> bool:
    """Whether `new` redefines some helpers of `old` and leaves out the code that calls them."""
    if not _defined(new) & _defined(old) or any(s.kind in ("main", "other") for s in new):
        return False
    if any(s.kind in ("main", "other") for s in old):
        return True
    definitions = [statement for statement in old if statement.kind == "definition"]
    kept = bound(definitions) & bound(new)
    if kept == bound(definitions):
        return False
    mentions = Counter(word for statement in definitions for word in statement.words & kept)
    if 1 in mentions.values():  # an entry is kept, as no other definition names it
        return False
    entries = bound(definitions) - {name for statement in definitions for name in statement.uses - statement.binds}
    return bool(entries and not entries & kept)


def _merged(old: list[Statement], new: list[Statement]) -> list[Statement]:
    """`old` with the statements that `new` redefines replaced where they stand."""
    places = {name: i for i, statement in enumerate(old) for name in _defined([statement])}
    texts = {statement.text for statement in old if statement.kind == "import"}
    slots: dict[int, list[Statement]] = {}
    waiting: list[Statement] = []
    place = 0
    for statement in new:
        if statement.text not in texts:
            waiting.append(statement)
        if known := sorted(_defined([statement]) & places.keys()):
            place = places[known[0]]
            slots.setdefault(place, []).extend(waiting)
            waiting = []
    slots[place] += waiting
    for place, (first, *_) in slots.items():
        gap = _leading_blanks(old[place].lines)
        slots[place][0] = replace(first, lines=[""] * gap + first.lines[_leading_blanks(first.lines) :])
    return [each for i, statement in enumerate(old) for each in slots.get(i, [statement])]


def _leading_blanks(lines: list[str]) -> int:
    return next((i for i, line in enumerate(lines) if line.strip()), len(lines))


def _trimmed(lines: list[str], like: list[str]) -> list[str]:
    """`lines` with as many blank lines at each end as `like` has."""
    core = lines[_leading_blanks(lines) : len(lines) - _leading_blanks(lines[::-1])]
    return [""] * _leading_blanks(like) + core + [""] * _leading_blanks(like[::-1])


def supply_names(
    parent: list[str], regions: list[Region], placed: list[list[str]], new: list[str], spare: list[str]
) -> list[list[str]]:
    """Add the imports and definitions that the program uses but lacks, from `new` or else from `spare`."""
    lines = with_bodies(parent, regions, placed)
    program = top_level(lines)
    if program is None:
        return placed
    # Most replies leave the fixed text alone, and then have nothing that the program lacks.
    extra = [] if set(new) <= set(lines) and len(new) <= len(lines) else new
    sources = [_absent(source, program) for source in (extra, spare)]
    edges = marked_regions(lines) or [Region(0, len(lines))]
    own = [s for s in program if s.kind == "assignment" and any(start <= s.line < end for start, end in edges)]
    needed = _needed(program, sources, bound(own) if sources[0] else set())
    if not needed:
        return placed
    placed = list(placed)
    margins = [margin_of(body) for body in placed]
    if not margins[0]:
        before, after = _around(needed, [s for s in program if edges[0][0] <= s.line < edges[0][1]])
        placed[0] = [*_text(before, ""), *placed[0], *_text(after, "")]
    else:  # each function with a block in it gets its own copy
        check_indenting(len(text_of(needed)), "".join(f" {margin}" for margin in margins))
        firsts = [statement.line for statement in program]
        for index, ((start, _), margin) in enumerate(zip(edges, margins, strict=True)):
            if program[bisect_right(firsts, start) - 1].uses & bound(needed) or not margin:
                placed[index] = _text(needed, margin) + placed[index]
    result = top_level(with_bodies(parent, regions, placed))
    if result is None or used(result, bound(needed) - bound(result)) or _has_local_star(needed, margins):
        raise EditError(
            f"The code needs {', '.join(sorted(bound(needed))) or 'an import'}, which the reply puts outside "
            "the EVOLVE-BLOCK markers, where the text is fixed. Define or import it inside the block."
        )
    return placed


def _has_local_star(needed: list[Statement], margins: list[str]) -> bool:
    return bool(margins[0]) and any(s.kind == "import" and not s.binds for s in needed)


def _absent(source: list[str], program: list[Statement]) -> list[Statement]:
    """The statements of a source that the program lacks. One that only redefines a name of its own is no loss."""
    names = {statement.name for statement in program} - {None}
    offered = [s for s in top_level(source) or [] if s.kind not in ("main", "docstring") and s.name not in names]
    kinds = {statement.kind for statement in offered}
    texts = {statement.text for statement in program if statement.kind in kinds and not statement.name}
    return [statement for statement in offered if statement.text not in texts]


def _needed(program: list[Statement], sources: list[list[Statement]], tables: set[str]) -> list[Statement]:
    """The statements that give missing names their values, and those that they need in turn.

    `tables` are the regions' own variables, which the first source may fill from outside.
    """
    if not any(sources):
        return []
    present, offered = bound(program), [statement for source in sources for statement in source]
    providers: dict[str, list[Statement]] = {}
    for source in sources:
        open_names = bound(source) - present - providers.keys() | (tables if source is sources[0] else set())
        for statement, names in _effects(source):
            for name in names & open_names:
                if name not in tables or statement.kind != "import":
                    providers.setdefault(name, []).append(statement)
    # Names cannot tell whether "from a import *" or "import a.b" is needed.
    imports = {s.text: s for s in offered if s.kind == "import"}.values()
    chosen = {s for s in imports if s.text.endswith("*") or (_is_submodule(s) and used(program, s.binds))}
    missing = sorted(used(program, providers))
    while missing:
        for statement in providers.pop(missing.pop(), ()):
            chosen.add(statement)
            missing += sorted(statement.uses)
    return sorted((s for s in offered if s in chosen), key=lambda statement: statement.kind != "import")


def _effects(source: list[Statement]) -> Iterator[tuple[Statement, frozenset[str]]]:
    """Each statement with the names whose values it may set: by binding them, or by code that runs at once."""
    functions = {statement.name: statement for statement in source if statement.kind == "definition"}
    modules = bound(statement for statement in source if statement.kind == "import")
    for statement in source:
        names, first = statement.binds, set(re.findall(r"^@?(\w+)", statement.code))
        decorated = statement.code.startswith("@")  # which may enter it in a registry
        runs = statement.kind == "other" or (statement.kind == "assignment" and not names)
        if decorated or (runs and not statement.code.startswith(("print(", "assert "))):
            uses = frozenset(first - modules) if decorated else statement.uses
            reached = uses.union(*(functions[name].words for name in uses if name in functions))
            names |= reached - functions.keys() - modules
            names |= set() if decorated else first & modules  # as in random.seed(0)
        yield statement, names


def _is_submodule(statement: Statement) -> bool:
    return any(statement.text.startswith(f"import{name}.") for name in statement.binds)


def _around(needed: list[Statement], body: list[Statement]) -> tuple[list[Statement], list[Statement]]:
    """Split into what goes before the body, and what must run after it because it calls on it."""
    later = bound(body)
    before: list[Statement] = []
    after: list[Statement] = []
    for statement in needed:
        if statement.kind != "definition" and statement.uses & later:
            after.append(statement)
            later |= statement.binds
        else:
            before.append(statement)
    return before, after


def _text(statements: list[Statement], margin: str) -> list[str]:
    lines = []
    for statement in statements:
        code = _trimmed(unmarked(statement.lines), ["."])
        lines += [*code, ""] if statement.kind == "definition" else code
    return [margin + line if line.strip() else line for line in lines]

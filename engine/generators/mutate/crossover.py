"""Mutations that draw on a second program."""

import builtins
import re
from collections import Counter
from functools import lru_cache
from random import Random

from ...programs.edits import Edit
from ...programs.regions import bodies, find_regions, join_lines, split_lines, with_bodies
from ...programs.statements import global_names, parse
from ...prompts.diffs import Matcher
from .numbers import rewrite
from .sites import Change, Number, Sites


def blend_numbers(sites: Sites, other: Sites, rng: Random) -> list[Change]:
    """Take some of the other's constants, or move along the line through both sets, either way."""
    theirs = _by_surroundings(other)
    pairs = [
        (mine, theirs[key])
        for key, mine in _by_surroundings(sites).items()
        if key in theirs and theirs[key].value != mine.value and type(theirs[key].value) is type(mine.value)
    ]
    if rng.random() < 0.3:
        return [
            Change(mine.start, mine.end, other.code[their.start : their.end])
            for mine, their in pairs
            if rng.random() < 0.5 and (mine.signed or mine.value * their.value >= 0)
        ]
    share = rng.uniform(-1.5, 0.8)
    return [rewrite(mine, mine.value + share * (their.value - mine.value)) for mine, their in pairs]


def _by_surroundings(sites: Sites) -> dict[tuple[str, int], Number]:
    """Key each number by the code just before it, so that related programs pair their constants."""
    seen: Counter[str] = Counter()
    keyed = {}
    previous = 0
    for number in sites.numbers:
        lead = sites.code[previous : number.start].rpartition("\n")[2].strip()
        keyed[lead, seen[lead]] = number
        seen[lead] += 1
        previous = number.end
    return keyed


def splice_lines(sites: Sites, other: Sites, rng: Random) -> Edit:
    """Take some of the runs of lines in which the other differs. Gives the parent back if that breaks it."""
    unchanged = Edit(sites.code, "")
    lines, regions = split_lines(sites.code), find_regions(sites.code)
    mine, theirs = bodies(lines, regions), bodies(split_lines(other.code), find_regions(other.code))
    if len(mine) != len(theirs):
        return unchanged
    taken = []
    for region, body, their in zip(regions, mine, theirs, strict=True):
        for start, end, new in reversed(_differences(tuple(body), tuple(their))):
            if rng.random() < 0.5 and (sites.is_python or _shape(body[start:end]) == _shape(new)):
                body[start:end] = new
                taken.append(region.start + start + 1)
    code = join_lines(with_bodies(lines, regions, mine))
    if not taken or (sites.is_python and not (parse(code) and _unbound(code) <= _unbound(sites.code))):
        return unchanged
    return Edit(code, "the other parent's code at line " + ", ".join(map(str, sorted(taken)[:20])))


@lru_cache(maxsize=16)
def _differences(mine: tuple[str, ...], theirs: tuple[str, ...]) -> list[tuple[int, int, list[str]]]:
    differences = []
    for tag, start, end, their_start, their_end in Matcher(mine, theirs).get_opcodes():
        new = list(theirs[their_start:their_end])
        if tag == "replace" and end - start == len(new):
            differences += [(at, at + 1, [line]) for at, line in enumerate(new, start)]
        elif tag != "equal":
            differences.append((start, end, new))
    return differences


def _shape(lines: list[str]) -> str:
    """Without a parser for the language, lines may be exchanged only if their brackets agree."""
    return re.sub(r"[^{}()\[\]]", "", "".join(lines))


def _unbound(code: str) -> frozenset[str]:
    binds, uses = global_names(code)
    return uses - binds - set(dir(builtins))

"""Put back the lines that a reply replaces by a comment, such as "... rest of the code remains the same ..."."""

import re
from collections import Counter
from difflib import SequenceMatcher

from .definitions import merge_by_name
from .regions import Region, bodies, marked_regions, with_bodies
from .replies import EditError
from .statements import indentation, is_python

MAX_LINES, MAX_EQUAL_PAIRS = 8000, 500_000
"""Past these, matching the old lines to the new would take too long."""

_CODE = r"(code|functions?|methods?|class(es)?|implementation|logic|file|program|lines|helpers?|imports|body|loop|text)"
_SAME = r"(unchanged|unmodified|(remains?|stays?|is|are|kept|left) (the same|as is)|as before|omitted|goes here)"
_COMMENT = re.compile(r"(?:pass|\.\.\.)?\s*+(?:#|//|/\*|--|%|;|<!--|\[|\(|(?=\.\.\.|…))(.{0,160})")
_DOTS = r"(\.\.\.|…)"
_CERTAIN = re.compile(
    rf"^\W*{_DOTS}\W*$|^\W*{_DOTS}.*\b(rest|existing|same|previous|original|other|remaining|{_SAME})\b"
    rf"|\b(rest|existing|same|{_SAME})\b.*{_DOTS}\W*$|\b(rest|remainder) of\b.*\b{_CODE}\W*$"
    rf"|\b(rest|remainder|remaining|other|existing)\b.*\b{_CODE}\b.*\b{_SAME}|\b(rest|everything else) {_SAME}"
    r"|omitted for brevity"
)
_POSSIBLE = re.compile(
    rf"^\W*((the )?\w+ )?({_CODE} )?({_SAME}|same as (before|above|(the )?original)|no changes?( needed)?)\W*$"
    rf"|^\W*(keep )?(the )?(existing|original|previous) {_CODE}( here)?\W*$"
)


def restore_elided(parent: list[str], new: list[str], language: str) -> list[str]:
    """`new` has the regions of `parent`. Raises `EditError` unless it is plain which lines a comment stands for."""
    known = set(parent)
    if not parent or not any(_COMMENT.match(line.lstrip()) for line in new if line not in known):
        return new
    before, after = (marked_regions(lines) or [Region(0, len(lines))] for lines in (parent, new))
    pairs = zip(bodies(parent, before), bodies(new, after), strict=True)
    return with_bodies(new, after, [_restored(old, body, language) for old, body in pairs])


def _restored(old: list[str], new: list[str], language: str) -> list[str]:
    elisions = _elisions(old, new)
    if language in ("text", "markdown"):  # where dots alone are ordinary
        elisions = {at for at in elisions if any(map(str.isalpha, new[at]))}
    if elisions and is_python(language):
        inner = [line for at, line in enumerate(new) if at not in elisions or indentation(line)]
        if (merged := merge_by_name(old, inner)) is not None:
            new, elisions = merged, _elisions(old, merged)
    return _filled(old, new, elisions) if elisions else new


def _elisions(old: list[str], new: list[str]) -> set[int]:
    """A comment such as "unchanged" only describes the code, if code follows it at its own depth."""
    known, found = set(map(str.strip, old)), set()
    for at, line in enumerate(new):
        if line.strip() not in known and (comment := _COMMENT.fullmatch(line.strip().lower())):
            below = new[at + 1] if at + 1 < len(new) else ""
            alone = _is_filler(below) or len(indentation(below)) < len(indentation(line))
            in_doctest = new[at - 1].lstrip().startswith((">>>", "...")) and line.lstrip().startswith("...")
            if not in_doctest and (_CERTAIN.search(comment[1]) or (alone and _POSSIBLE.search(comment[1]))):
                found.add(at)
    return found


def _is_filler(line: str) -> bool:
    return line.strip() in ("", "pass", "...")


def _filled(old: list[str], new: list[str], elisions: set[int]) -> list[str]:
    def unclear(at: int) -> EditError:
        return EditError(
            f"The comment {new[at].strip()[:120]!r} seems to stand for lines that were left out, and it is unclear "
            "which. Write out every line, or give SEARCH/REPLACE blocks."
        )

    # Blank lines match anywhere, so they are left out of the comparison.
    was, now = ([at for at, line in enumerate(lines) if line.strip()] for lines in (old, new))
    left, right = [old[at].rstrip() for at in was], [new[at].rstrip() for at in now]
    counts = Counter(left)
    if sum(counts[line] for line in right) > MAX_EQUAL_PAIRS or max(len(left), len(right)) > MAX_LINES:
        raise unclear(min(elisions))
    steps = SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
    result, done = [], 0
    for index, (_, start, end, first, last) in enumerate(steps):
        if not (comments := elisions.intersection(now[first:last])):
            continue
        written = sum(at not in comments and not _is_filler(new[at]) for at in now[first:last])
        # The lines on each side must fix the place: common ones, such as "}", may have matched elsewhere.
        for near, far in ((index - 1, index - 2), (index + 1, index + 2)):
            shrinks = 0 <= far < len(steps) and steps[far][2] - steps[far][1] > steps[far][4] - steps[far][3]
            if shrinks and all(counts[line] > 1 for line in left[steps[near][1] : steps[near][2]]):
                raise unclear(min(comments))
        if written and end - start > written:
            raise unclear(min(comments))
        if not written and end > start:
            result += new[done : now[first]] + old[was[start] : was[end - 1] + 1]
            done = now[last - 1] + 1
    return result + new[done:]

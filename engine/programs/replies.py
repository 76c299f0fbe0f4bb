"""Take a reply apart into prose, fenced code and SEARCH/REPLACE blocks."""

import re
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .fences import Fence, take_fences
from .regions import join_lines, markers, split_lines
from .statements import is_python, parse, top_level

MAX_BLOCKS = 200
MAX_PLAN = 400
MAX_PROGRAM = 1_000_000

_SEARCH = re.compile(r"(?:(?<!<)<{4,}+|^\s*+-{4,}+)\s*+SEARCH\b[\s>:*`]*+(?:[\w/-]++\.\w+\s*)?$", re.I)
_DIVIDER = re.compile(r"\s*+={4,9}\s*")
_REPLACE = re.compile(r"(?:(?<!>)>{4,}+|^\s*+\+{4,}+)\s*+REPLACE\b[\s:*]*+(.*)", re.I)
_HAS_MARKERS = re.compile(r"[<>+-][<>+-]{3}[ \t]{0,40}(?i:search|replace)")
_HUNK = re.compile(r"@@(?: -\d[\d,]* \+\d[\d,]* @@)?(.*)")
_TAG = re.compile(r"</?(?:NAME|DESCRIPTION|CODE|DIFF)>")
_PROSE = {"text", "txt", "plaintext", "markdown", "md", "rst", "prompt"}
_SHELL = {"bash", "sh", "shell", "zsh"}
_NOT_CODE = {"output", "console", "log", "json"} | _PROSE | _SHELL


class EditError(ValueError):
    """A reply or a mutation gave no program. The message says why, in words fit to show a model."""


class Patch(NamedTuple):
    """One SEARCH/REPLACE block. Only the program can tell its divider from a line of "=" in the code."""

    lines: list[str]
    dividers: list[int]
    heading: str = ""
    """A line above the place, as the hunk of a diff may name one."""


class Parts(NamedTuple):
    prose: list[str]
    fences: list[Fence]
    patches: list[Patch]


def check_indenting(lines: int, margin: str) -> None:
    """A wide margin on many lines would fill the memory before the program could be measured."""
    if lines * len(margin) > MAX_PROGRAM:
        raise EditError(f"The code is indented so far that the program would pass {MAX_PROGRAM:,} characters.")


def read_reply(reply: str, language: str = "python", parent: Sequence[str] = ()) -> Parts:
    patches, rest = _take_patches(split_lines(reply))
    prose, fences = take_fences(rest, parent if language in _PROSE else None, is_python(language))
    if not patches and language not in ("diff", "patch"):
        diffs = [fence.lines for fence in fences if fence.closed and _is_diff(fence)]
        if not fences and (span := _bare_diff(prose)):
            diffs, prose = [prose[span]], prose[: span.start] + prose[span.stop :]
        if len(diffs) >= len(fences):
            patches = [patch for diff in diffs for patch in _hunks(diff)]
    if max(len(patches), len(fences)) > MAX_BLOCKS:
        raise EditError(f"The reply has more than {MAX_BLOCKS} blocks. Give fewer, or the whole program.")
    return Parts(prose, fences, patches)


def _take_patches(lines: list[str]) -> tuple[list[Patch], list[str]]:
    """The SEARCH/REPLACE blocks, and the other lines. Text may share a line with the markers."""
    patches: list[Patch] = []
    rest: list[str] = []
    block: list[str] | None = None
    if not _HAS_MARKERS.search("\n".join(lines)):
        return patches, lines
    for number, line in enumerate(lines):
        upper = line.upper()
        opening = _SEARCH.search(line) if "SEARCH" in upper else None
        closing = _REPLACE.search(line) if "REPLACE" in upper else None
        if opening and not line[: opening.start()].strip():
            if block is not None:
                break
            block = []
        elif opening and block is None and _is_closed(lines, number):
            rest.append(line[: opening.start()].rstrip("*` ") if "```" not in line else "```")
            block = []
        elif closing and block is not None and (not (code := line[: closing.start()]).strip("* \t") or not closing[1]):
            block += [code] * bool(code.strip("* \t"))
            patches.append(Patch(block, [i for i, each in enumerate(block) if _DIVIDER.fullmatch(each)]))
            rest += [closing[1]] * bool(closing[1])
            block = None
        elif closing and block is None and closing.start() == 0 and not closing[1]:
            raise EditError("A >>>>>>> REPLACE line has no <<<<<<< SEARCH line before it.")
        else:
            (rest if block is None else block).append(line)
    if block is not None:
        raise EditError(f"SEARCH block {len(patches) + 1} does not end with a >>>>>>> REPLACE line.")
    return patches, rest


def _is_closed(lines: list[str], opening: int) -> bool:
    """Whether a block follows a marker at the end of a sentence, which may only be speaking of it."""
    for number in range(opening + 1, len(lines)):
        if _SEARCH.search(lines[number]) or _REPLACE.search(lines[number]):
            return not _SEARCH.search(lines[number]) and any(map(_DIVIDER.fullmatch, lines[opening:number]))
    return False


def _is_diff(fence: Fence) -> bool:
    first = next(filter(str.strip, fence.lines), "")
    headed = first.startswith(("--- ", "diff --git", "@@")) and any(line.startswith("@@") for line in fence.lines)
    return fence.tag in ("diff", "patch") or headed or "*** Begin Patch" in fence.lines


def _bare_diff(lines: list[str]) -> slice | None:
    """A diff or a patch envelope that has no fence."""
    if "*** Begin Patch" in lines and "*** End Patch" in lines:
        return slice(lines.index("*** Begin Patch"), lines.index("*** End Patch") + 1)
    for start, (line, below) in enumerate(pairwise(lines)):
        if line.startswith("--- ") and below.startswith("+++ "):
            ends = (at for at in range(start, len(lines)) if lines[at] and lines[at][0] not in "+- @\\")
            return slice(start, next(ends, len(lines)))
    return None


def _hunks(diff: list[str]) -> list[Patch]:
    """A diff as SEARCH/REPLACE blocks. Its line numbers are ignored, as models get them wrong."""
    if "*** Begin Patch" in diff and "*** End Patch" in diff:
        diff = diff[diff.index("*** Begin Patch") : diff.index("*** End Patch")]
    hunks: list[tuple[str, list[str]]] = [("", [])]
    for above, line, below in zip(["", *diff], diff, [*diff[1:], ""], strict=False):
        names_file = (line.startswith("--- ") and below.startswith("+++ ")) or (
            line.startswith("+++ ") and above.startswith("--- ")
        )
        if line.startswith(("*** Add File", "*** Delete File", "*** Move to")):
            raise EditError("The patch adds, deletes or moves a file. Change only the files that the program has.")
        if heading := _HUNK.match(line):
            hunks.append((heading[1].strip(" @"), []))
        elif names_file or line.startswith(("*** ", "diff ")):
            hunks.append(("", []))
        elif not line.startswith(("index ", "\\")):
            hunks[-1][1].append(line if line.startswith(("+", "-", " ")) else f" {line}")
    patches = []
    for title, hunk in hunks:
        old, new = ([line[1:] for line in hunk if line[0] != sign] for sign in "+-")
        if old != new:
            patches.append(Patch([*old, "=======", *new], [len(old)], title))
    return patches


def choose_program(parts: Parts, parent: list[str], language: str) -> list[str]:
    """The code that a reply proposes, as against the parent that it quotes, usage examples and output."""
    fences = [fence for fence in parts.fences if any(map(str.strip, fence.lines))]
    if not fences:
        return _bare_code(parts.prose, parent, language)
    fences = [fence for fence in fences if _may_be_program(fence.tag, language)] or fences
    chosen = fences[0] if len(fences) == 1 else _among(fences, parent, language)
    if not chosen.closed and not (is_python(language) and top_level(chosen.lines) and parse(join_lines(chosen.lines))):
        raise EditError("The code block is never closed, so the program seems to be cut off.")
    return chosen.lines if _may_be_program(chosen.tag, language) else _bare_code(chosen.lines, parent, language)


def _may_be_program(tag: str, language: str) -> bool:
    """A file of no known language is called text, and may be data as well as prose."""
    alike = _PROSE | {"json"} if language in _PROSE else _SHELL if language in _SHELL else {language}
    return tag in alike or tag not in _NOT_CODE


def _among(fences: list[Fence], parent: list[str], language: str) -> Fence:
    quoted = _squeezed(parent)
    new = [fence for fence in fences if _squeezed(fence.lines) not in quoted] or fences
    new = [fence for fence in new if markers(fence.lines) and _squeezed(fence.lines) != quoted] or new
    if is_python(language) and len(new) > 1:
        new = _python_proposals(new, parent)
    longest = max(len(_squeezed(fence.lines)) for fence in new)
    return [fence for fence in new if 2 * len(_squeezed(fence.lines)) >= longest or not fence.closed][-1]


def _python_proposals(fences: list[Fence], parent: list[str]) -> list[Fence]:
    """Fences that define different things are one program. Of rival versions, the last is meant."""
    defining = [(fence, names) for fence in fences if (names := _defined(fence.lines))]
    if not defining:
        return fences
    if len(set().union(*(names for _, names in defining))) == sum(len(names) for _, names in defining):
        lines = [line for fence, _ in defining for line in (*fence.lines, "", "")][:-2]
        return [Fence("python", lines, all(fence.closed for fence, _ in defining))]
    known = _defined(parent)
    return [fence for fence, names in defining if names & known][-1:] or [fence for fence, _ in defining]


def _defined(lines: list[str]) -> set[str]:
    return {found[1] for line in lines if (found := re.match(r"(?:async def|def|class) +(\w+)", line))}


def _bare_code(lines: list[str], parent: list[str], language: str) -> list[str]:
    """A reply with no fence counts as a program only if it plainly is one."""
    tags = [line.strip() for line in lines]
    if "<CODE>" in tags and "</CODE>" in tags:
        return lines[tags.index("<CODE>") + 1 : tags.index("</CODE>")]
    filled = [line for line in tags if line]
    if not filled:
        raise EditError("The reply is empty.")
    if is_python(language):
        is_code = any(statement.binds for statement in top_level(lines) or []) and bool(parse(join_lines(lines)))
    else:
        known = set(map(str.strip, parent))
        is_code = 2 * sum(line in known or line.endswith((";", "{", "}")) for line in filled) >= len(filled)
    if is_code or {"START", "END"} <= {kind for _, kind in markers(lines)}:
        return lines
    raise EditError("The reply has no code. Give SEARCH/REPLACE blocks, or the program in a fenced block.")


def summary(prose: list[str]) -> str:
    text = _TAG.sub(" ", " ".join(prose).strip()[: 10 * MAX_PLAN])
    return textwrap.shorten(text, MAX_PLAN, placeholder="…", break_on_hyphens=False)


def _squeezed(lines: list[str]) -> str:
    return "".join(f"\n{line.rstrip()}" for line in lines if line.strip()) + "\n"

"""Take a reply apart into prose, fenced code and SEARCH/REPLACE blocks."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

from .regions import marker, split_lines
from .statements import indentation, is_python, top_level

MAX_BLOCKS = 200
MAX_PLAN = 400
MAX_PROGRAM = 1_000_000

_SEARCH = re.compile(r"\s*+<{4,}+\s*+SEARCH\b[\s>:]*", re.I)
_DIVIDER = re.compile(r"\s*+={4,9}\s*")
_REPLACE = re.compile(r"\s*+>{4,}+\s*+REPLACE\b[\s:]*", re.I)
_FENCE = re.compile(r"(?P<lead>[^`~]*+)(?P<ticks>`{3,}+|~{3,}+) *+(?P<tag>[\w+#.-]*+)[^`]*")
_TAG = re.compile(r"</?(?:NAME|DESCRIPTION|CODE|DIFF)>")
_NOT_CODE = {"text", "txt", "plaintext", "output", "console", "log", "json", "bash", "sh", "shell", "markdown"}


class EditError(ValueError):
    """A reply or a mutation gave no program. The message says why, in words fit to show a model."""


class Patch(NamedTuple):
    """One SEARCH/REPLACE block. Only the program can tell its divider from a line of "=" in the code."""

    lines: list[str]
    dividers: list[int]


class Fence(NamedTuple):
    tag: str
    lines: list[str]
    closed: bool


@dataclass
class Parts:
    prose: list[str] = field(default_factory=list)
    fences: list[Fence] = field(default_factory=list)
    patches: list[Patch] = field(default_factory=list)


def check_indenting(lines: int, margin: str) -> None:
    """A wide margin on many lines would fill the memory before the program could be measured."""
    if lines * len(margin) > MAX_PROGRAM:
        raise EditError(f"The code is indented so far that the program would pass {MAX_PROGRAM:,} characters.")


def read_reply(reply: str) -> Parts:
    parts = Parts()
    _take_fences(_take_patches(split_lines(reply), parts), parts)
    if max(len(parts.patches), len(parts.fences)) > MAX_BLOCKS:
        raise EditError(f"The reply has more than {MAX_BLOCKS} blocks. Give fewer, or the whole program.")
    if not parts.patches:
        diffs = [fence for fence in parts.fences if fence.tag in ("diff", "patch") and fence.closed]
        if len(diffs) == len(parts.fences):
            parts.patches = [patch for fence in diffs for patch in _hunks(fence.lines)][: MAX_BLOCKS + 1]
    return parts


def _take_patches(lines: list[str], parts: Parts) -> list[str]:
    """Move the SEARCH/REPLACE blocks to `parts`, and return the other lines."""
    rest: list[str] = []
    block: list[str] | None = None
    for line in lines:
        if _SEARCH.fullmatch(line):
            if block is not None:
                break
            block = []
        elif _REPLACE.fullmatch(line):
            if block is None:
                raise EditError("A >>>>>>> REPLACE line has no <<<<<<< SEARCH line before it.")
            parts.patches.append(Patch(block, [i for i, each in enumerate(block) if _DIVIDER.fullmatch(each)]))
            block = None
        else:
            (rest if block is None else block).append(line)
    if block is not None:
        raise EditError(f"SEARCH block {len(parts.patches) + 1} does not end with a >>>>>>> REPLACE line.")
    return rest


def _take_fences(lines: list[str], parts: Parts) -> None:
    opening: re.Match[str] | None = None
    code: list[str] = []
    ticks = margin = ""
    for line in lines:
        if opening is None:
            opening = _FENCE.fullmatch(line)
            if opening and opening["lead"].strip() and not line.rstrip().endswith(opening["tag"] or "```"):
                opening = None  # backticks in the middle of a sentence
            parts.prose.append(opening["lead"] if opening else line)
            if opening:
                code, ticks, margin = [], opening["ticks"], indentation(line)
            continue
        last = line.rstrip().rstrip(ticks[0])
        # A fence inside a docstring is indented further than the one around the code.
        inner = not last.strip() and len(indentation(line)) >= len(margin) + 4
        if line.rstrip().endswith(ticks) and not inner and ticks not in last and "#" not in last:
            code += [last] if last.strip() else []
            parts.fences.append(Fence(opening["tag"].lower(), code, closed=True))
            opening = None
        else:
            code.append(line.removeprefix(margin))
    if opening and any(map(str.strip, code)):
        parts.fences.append(Fence(opening["tag"].lower(), code, closed=False))


def _hunks(diff: list[str]) -> list[Patch]:
    """A unified diff as SEARCH/REPLACE blocks. Its line numbers are ignored, as models get them wrong."""
    hunks: list[list[str]] = [[]]
    for line in diff:
        if line.startswith("@@"):
            hunks.append([])
        elif not line.startswith(("--- ", "+++ ", "diff ", "index ", "\\")):
            hunks[-1].append(line if line.startswith(("+", "-", " ")) else f" {line}")
    patches = []
    for hunk in hunks:
        old, new = ([line[1:] for line in hunk if line[0] != sign] for sign in "+-")
        if old != new:
            patches.append(Patch([*old, "=======", *new], [len(old)]))
    return patches


def choose_program(parts: Parts, parent: list[str], language: str) -> list[str]:
    """The code that a reply proposes, as against the parent that it quotes, usage examples and output."""
    fences = [fence for fence in parts.fences if any(map(str.strip, fence.lines))]
    if not fences:
        return _bare_code(parts.prose, parent, language)
    fences = [fence for fence in fences if fence.tag == language or fence.tag not in _NOT_CODE] or fences
    quoted = _squeezed(parent)
    new = [fence for fence in fences if _squeezed(fence.lines) not in quoted] or fences
    marked = [fence for fence in fences if any(map(marker, fence.lines))]
    new = [fence for fence in marked if _squeezed(fence.lines) != quoted and fence in new] or new
    if is_python(language) and len(new) > 1:
        new = _python_proposals(new, parent)
    longest = max(len(_squeezed(fence.lines)) for fence in new)
    chosen = [fence for fence in new if 2 * len(_squeezed(fence.lines)) >= longest or not fence.closed][-1]
    if not chosen.closed and not (is_python(language) and top_level(chosen.lines)):
        raise EditError("The code block is never closed, so the program seems to be cut off.")
    if chosen.tag in _NOT_CODE and chosen.tag != language and not language.endswith("sh"):
        return _bare_code(chosen.lines, parent, language)
    return chosen.lines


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
        is_code = any(statement.binds for statement in top_level(lines) or [])
    else:
        known = set(map(str.strip, parent))
        is_code = 2 * sum(line in known or line.endswith((";", "{", "}")) for line in filled) >= len(filled)
    if is_code or {"START", "END"} <= set(map(marker, lines)):
        return lines
    raise EditError("The reply has no code. Give SEARCH/REPLACE blocks, or the program in a fenced block.")


def summary(prose: list[str]) -> str:
    text = _TAG.sub(" ", " ".join(prose).strip()[: 10 * MAX_PLAN])
    return textwrap.shorten(text, MAX_PLAN, placeholder="…", break_on_hyphens=False)


def _squeezed(lines: list[str]) -> str:
    return "".join(f"\n{line.rstrip()}" for line in lines if line.strip()) + "\n"

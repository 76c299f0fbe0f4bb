"""Write new text into a file the way the file is written: its encoding, line ends and indentation."""

import codecs
import io
import tokenize
from collections import Counter
from collections.abc import Container
from difflib import SequenceMatcher
from itertools import pairwise

from ...programs.bundle import BundleError
from ...programs.regions import split_lines


def encoding_of(content: bytes) -> str:
    """The one that the file declares, else UTF-8, else Latin-1, which gives every byte back."""
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0].removesuffix("-sig")
        content.decode(encoding)
    except (SyntaxError, UnicodeError, LookupError):
        return "latin-1"
    return encoding


def read_lines(content: bytes) -> list[str]:
    return split_lines(content.removeprefix(codecs.BOM_UTF8).decode(encoding_of(content)))


def write_lines(original: bytes, lines: list[str]) -> bytes:
    """The file with these lines. One that differs from the original's only in trailing blanks keeps its bytes."""
    body, encoding = original.removeprefix(codecs.BOM_UTF8), encoding_of(original)
    old = body.splitlines(keepends=True)
    ends = Counter(line[len(line.rstrip(b"\r\n")) :] for line in old)
    is_open = ends.pop(b"", 0)
    end = max(ends, key=ends.__getitem__, default=b"\n")
    if is_open:
        old[-1] += end
    try:
        new = [line.encode(encoding) + end for line in lines]
    except UnicodeEncodeError as error:
        raise BundleError(f"The file is in {encoding}, which has no {error.object[error.start]!a}.") from None
    matcher = SequenceMatcher(None, [line.rstrip() for line in old], [line.rstrip() for line in new])
    for at_old, at_new, size in matcher.get_matching_blocks():
        new[at_new : at_new + size] = old[at_old : at_old + size]
    if is_open and new:
        new[-1] = new[-1].rstrip(b"\r\n")
    return original[: len(original) - len(body)] + b"".join(new)


def margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def indent_unit(lines: list[str]) -> str:
    """What the text most often adds to go one level deeper."""
    margins = [margin(line) for line in lines if line.strip()]
    steps = Counter(
        inner[len(outer) :] for outer, inner in pairwise(margins) if inner != outer and inner.startswith(outer)
    )
    return max(steps, key=steps.__getitem__, default="    ")


def reindent(lines: list[str], old: tuple[str, str], new: tuple[str, str], literal: Container[int] = ()) -> list[str]:
    """From one (margin, unit of indentation) to another. The lines at the indexes in `literal` stay as they are."""
    (old_margin, old_unit), (new_margin, new_unit) = old, new

    def move(line: str) -> str:
        line, depth = line.removeprefix(old_margin), 0
        while line.startswith(old_unit):
            line, depth = line.removeprefix(old_unit), depth + 1
        return new_margin + new_unit * depth + line

    return [
        line if old == new or index in literal or not line.strip() else move(line) for index, line in enumerate(lines)
    ]

"""Styled lines. A plain string given here is shown as it is: never as markup, and with its controls spelled out."""

import difflib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from rich.text import Text

from .. import text
from .theme import ACCENT, BAD, FAINT, GOOD, STRONG, status_style

Part = str | Text | tuple[str, str]
"""Plain text, styled text, or text and its style."""


class Hanging(NamedTuple):
    """A line whose body wraps clear of its label."""

    label: Text
    body: Text


Line = str | Text | Hanging


def line(*parts: Part) -> Text:
    joined = Text()
    for part in parts:
        if isinstance(part, Text):
            joined.append_text(part)
        else:
            words, style = (part, "") if isinstance(part, str) else part
            joined.append(text.literal(words).expandtabs(4).replace("\n", " "), style)
    return joined


def joined(parts: Iterable[Part | None], separator: str = " · ") -> Text:
    """The parts that are not empty."""
    return line((separator, FAINT)).join(each for part in parts if part and (each := line(part)))


def plain(words: str, style: str = "") -> list[Text]:
    return [line((each, style)) for each in _split(words)]


def heading(title: str) -> Text:
    return line((title, f"{STRONG} {ACCENT}"))


def fields(pairs: Iterable[tuple[str, Part | None]]) -> list[Line]:
    """Names and values in two columns. A pair with no value is left out."""
    shown = [(line(name), value) for name, value in pairs if value]
    width = min(24, max((name.cell_len for name, _ in shown), default=0)) + 2
    lines: list[Line] = []
    for name, value in shown:
        for index, body in enumerate(plain(value) if isinstance(value, str) else [line(value)]):
            lines.append(Hanging(fit(line((name.plain * (not index), FAINT)), width - 1) + " ", body))
    return lines


def fit(content: Text, width: int, right: bool = False) -> Text:
    """Cut or padded to exactly that width."""
    gap = width - content.cell_len
    if gap >= 0:
        return line(" " * gap, content) if right else line(content, " " * gap)
    cut = content[: width + 1]
    cut.truncate(width, overflow="ellipsis", pad=True)
    return cut if width > 0 else Text()


def spread(left: Text, right: Text, width: int) -> Text:
    """One at each end of the line. The left gives way."""
    return line(fit(left, max(0, width - right.cell_len - 1)), " ", right)


def bar(share: float, width: int, style: str = ACCENT) -> Text:
    filled = round(min(1, max(0, share)) * width)
    return line(("━" * filled, style), ("─" * (width - filled), FAINT))


def status(name: str) -> Text:
    return line((name.replace("_", " "), status_style(name)))


@lru_cache(maxsize=16)
def code(program: str, language: str = "python") -> list[Line]:
    """Highlighted, with line numbers."""
    bodies = _highlighted(program, language)
    digits = len(str(len(bodies)))
    return [Hanging(line((f"{number:>{digits}} ", FAINT)), body) for number, body in enumerate(bodies, 1)]


@lru_cache(maxsize=16)
def diff(old: str, new: str, context: int = 2) -> list[Line]:
    """What changed, with the changed stretch of an edited line picked out. It is empty if nothing did."""
    before, after = _split(old), _split(new)
    digits = len(str(max(len(before), len(after))))
    lines: list[Line] = []

    def add(number: int, sign: str, body: Text) -> None:
        lines.append(Hanging(line((f"{number + 1:>{digits}} ", FAINT), (f"{sign} ", str(body.style))), body))

    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(context):
        if lines:
            lines.append(line(("⋮".rjust(digits), FAINT)))
        for kind, old_from, old_to, new_from, new_to in group:
            gone, come = before[old_from:old_to], after[new_from:new_to]
            paired = len(gone) == len(come)
            for index, each in enumerate(gone if kind != "equal" else ()):
                add(old_from + index, "-", _edited(each, come[index] if paired else "", BAD))
            for index, each in enumerate(come):
                if kind == "equal":
                    add(new_from + index, " ", Text(each))
                else:
                    add(new_from + index, "+", _edited(each, gone[index] if paired else "", GOOD))
    return lines


def _split(words: str) -> list[str]:
    return text.literal(words).expandtabs(4).removesuffix("\n").split("\n")


def _highlighted(program: str, language: str) -> list[Text]:
    from rich.syntax import Syntax  # Pygments is slow to import, and the first screen needs none.

    rows = _split(program)
    return list(Syntax("", language, theme="ansi_dark").highlight("\n".join(rows)).split(allow_blank=True))[: len(rows)]


def _edited(row: str, other: str, style: str) -> Text:
    body = Text(row, style)
    start = _shared(row, other)
    end = _shared(row[start:][::-1], other[start:][::-1])
    if row[:start].strip() or end:
        body.stylize("bold underline", start, len(row) - end)
    return body


def _shared(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))

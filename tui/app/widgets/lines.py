"""Styled lines. A plain string given here is shown as it is: never as markup, and with its controls spelled out."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from os.path import commonprefix
from typing import NamedTuple

from rich.text import Text

from ....engine.prompts.diffs import Matcher
from ... import text
from .theme import ACCENT, BAD, FAINT, GOOD, STRONG, WARN, status_style

MAX_LINES = 10_000
"""Of one text. Each is laid out before any is shown."""
MAX_CHARACTERS = 2_000_000
MAX_HIGHLIGHTED = 100_000
"""Characters."""

Part = str | Text | tuple[str, str]
"""Plain text, styled text, or text and its style."""


class Labelled(NamedTuple):
    """A line whose body wraps clear of its label."""

    label: Text
    body: Text


Line = str | Text | Labelled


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
    rows = _split(words[:MAX_CHARACTERS]) if words else []
    lines = left_out(words.count("\n", 0, -1) + 1 - MAX_LINES) if len(rows) > MAX_LINES else []
    rest = lines or left_out(len(words) - MAX_CHARACTERS, "character")
    return [*(line((each, style)) for each in rows[:MAX_LINES]), *rest]


def heading(title: str) -> Text:
    return line((title, f"{STRONG} {ACCENT}"))


def fields(pairs: Iterable[tuple[str, Part | None]]) -> list[Line]:
    """Names and values in two columns. A pair with no value is left out."""
    shown = [(line(name), value) for name, value in pairs if value]
    width = min(24, max((name.cell_len for name, _ in shown), default=0)) + 2
    lines: list[Line] = []
    for name, value in shown:
        for index, body in enumerate(plain(value) if isinstance(value, str) else [line(value)]):
            lines.append(Labelled(fit(line((name.plain * (not index), FAINT)), width - 1) + " ", body))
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
    rows = _split(program)
    shown, digits = rows[:MAX_LINES], len(str(len(rows)))
    bodies = _highlighted(shown, language) if len(program) <= MAX_HIGHLIGHTED else map(Text, shown)
    numbered = [Labelled(line((f"{number:>{digits}} ", FAINT)), body) for number, body in enumerate(bodies, 1)]
    return [*numbered, *left_out(len(rows) - MAX_LINES)]


@lru_cache(maxsize=16)
def diff(old: str, new: str, context: int = 2) -> list[Line]:
    """What changed, with the changed stretch of an edited line picked out. It is empty if nothing did."""
    before, after = _split(old), _split(new)
    digits = len(str(max(len(before), len(after))))

    def drawn(number: int, sign: str, row: str, other: str) -> Line:
        if not sign:
            return line(("⋮".rjust(digits), FAINT))
        body = Text(row) if sign == " " else _edited(row, other, GOOD if sign == "+" else BAD)
        return Labelled(line((f"{number + 1:>{digits}} ", FAINT), (f"{sign} ", str(body.style))), body)

    rows = list(_differences(before, after, context))[1:]
    return [*(drawn(*row) for row in rows[:MAX_LINES]), *left_out(len(rows) - MAX_LINES)]


def patch(unified: str) -> list[Line]:
    """A unified diff that is already made."""
    styles = {"+": GOOD, "-": BAD, "@": FAINT}
    return [line((row.plain, styles.get(row.plain[:1], ""))) for row in plain(unified)]


def _differences(before: list[str], after: list[str], context: int) -> Iterator[tuple[int, str, str, str]]:
    """Each row's number, sign and text, and the text that it replaces or is replaced by. A gap has no sign."""
    for group in Matcher(before, after).get_grouped_opcodes(context):
        yield 0, "", "", ""
        for kind, old_from, old_to, new_from, new_to in group:
            gone, come = before[old_from:old_to], after[new_from:new_to]
            paired = len(gone) == len(come)
            for index, each in enumerate(gone if kind != "equal" else ()):
                yield old_from + index, "-", each, come[index] if paired else ""
            for index, each in enumerate(come):
                yield new_from + index, " " if kind == "equal" else "+", each, gone[index] if paired else ""


def left_out(count: int, unit: str = "line") -> list[Text]:
    if count <= 0:
        return []
    return [line((f"… and {text.counted(count, f'more {unit}')}. `evolog show` and `evolog sql` print all.", WARN))]


def _split(words: str) -> list[str]:
    return text.literal(words).expandtabs(4).removesuffix("\n").split("\n")


def _highlighted(rows: list[str], language: str) -> list[Text]:
    from rich.syntax import Syntax  # Pygments is slow to import, and the first screen needs none.

    return list(Syntax("", language, theme="ansi_dark").highlight("\n".join(rows)).split(allow_blank=True))[: len(rows)]


def _edited(row: str, other: str, style: str) -> Text:
    body = Text(row, style)
    start = len(commonprefix([row, other]))  # noqa: RUF071
    end = len(commonprefix([row[start:][::-1], other[start:][::-1]]))  # noqa: RUF071
    if row[:start].strip() or end:
        body.stylize("bold underline", start, len(row) - end)
    return body

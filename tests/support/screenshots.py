"""A picture of the TUI as an SVG file that needs no particular font and refers to nothing outside itself.

From the tests folder:  python -m support.screenshots LOG OUT.svg [--run NAME] [--size 120x36] [KEY...]
"""

import argparse
import asyncio
from html import escape
from itertools import groupby
from pathlib import Path

from rich.cells import cell_len
from rich.style import Style

from support.tui import watching

WIDE, HIGH, MARGIN = 9, 18, 10
PAPER, INK = "#14171c", "#d5d9e0"
COLOURS = ("#3b4048", "#ef6b73", "#8fd16a", "#e8c26a", "#62a9f0", "#cb8ff0", "#55c5d4", "#d5d9e0")
_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
# Lines and Braille are drawn, since fonts leave gaps between them. Each path starts at its character's centre.
_UP, _DOWN, _LEFT, _RIGHT = "v-9v9", "v9v-9", "h-4.5h4.5", "h4.5h-4.5"
_LINES = {
    "─": _LEFT + _RIGHT,
    "│": _UP + _DOWN,
    "├": _UP + _DOWN + _RIGHT,
    "┤": _UP + _DOWN + _LEFT,
    "┴": _LEFT + _RIGHT + _UP,
    "╭": "m0 9v-4.5q0-4.5 4.5-4.5",
    "╮": "m0 9v-4.5q0-4.5-4.5-4.5",
    "╰": "m0-9v4.5q0 4.5 4.5 4.5",
    "╯": "m0-9v4.5q0 4.5-4.5 4.5",
}
_HEAVY = {"━": _LEFT + _RIGHT, "┃": _UP + _DOWN, "┷": _LEFT + _RIGHT + "v-7"}


def svg(tui):
    columns, rows = tui.app.size
    width, height = columns * WIDE + 2 * MARGIN, rows * HIGH + 2 * MARGIN
    shapes = [shape for y, row in enumerate(tui.strips) for shape in _row(row, MARGIN + y * HIGH)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}"'
        ' font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="14.9">\n'
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _row(strips, top):
    left = MARGIN
    for text, style, _ in (segment for strip in strips for segment in strip):
        style = style or Style()
        ink, paper = _colour(style.color, INK), _colour(style.bgcolor, PAPER)
        ink = _mixed(ink, paper) if style.dim else ink
        ink, paper = (paper, ink) if style.reverse else (ink, paper)
        if paper != PAPER:
            yield f'<rect x="{left}" y="{top}" width="{cell_len(text) * WIDE}" height="{HIGH}" fill="{paper}"/>'
        for kind, group in groupby(text, _kind):
            run = "".join(group)
            if kind != "blank":
                yield _shape(kind, run, left, top, ink, style)
            left += cell_len(run) * WIDE


def _kind(character):
    if "\u2800" <= character <= "\u28ff":
        return "dots"
    return (
        "line" if character in _LINES else "heavy" if character in _HEAVY else "blank" if character == " " else "text"
    )


def _shape(kind, run, left, top, ink, style):
    if kind == "text":
        look = ' font-weight="bold"' * bool(style.bold) + ' text-decoration="underline"' * bool(style.underline)
        place = f'x="{left}" y="{top + 14}" textLength="{cell_len(run) * WIDE}"'
        return f'<text {place} fill="{ink}"{look}>{escape(run)}</text>'
    places = [(left + index * WIDE, each) for index, each in enumerate(run)]
    if kind == "dots":
        dots = (
            (x + 2.25 + 4.5 * dx, top + 2.25 + 4.5 * dy)
            for x, each in places
            for bit, (dx, dy) in enumerate(_DOTS)
            if ord(each) >> bit & 1
        )
        path = "".join(f"M{x:g} {y:g}h.01" for x, y in dots)
        return f'<path d="{path}" stroke="{ink}" stroke-width="2.6" stroke-linecap="round"/>'
    if set(run) in ({"─"}, {"━"}):
        path = f"M{left} {top + 9}h{len(run) * WIDE}"
    else:
        path = "".join(f"M{x + 4.5:g} {top + 9}{(_LINES | _HEAVY)[each]}" for x, each in places)
    return f'<path d="{path}" fill="none" stroke="{ink}" stroke-width="{3 if kind == "heavy" else 1}"/>'


def _colour(colour, default):
    if colour is None or colour.is_default:
        return default
    return (
        COLOURS[colour.number % 8] if colour.number is not None and colour.number < 16 else colour.get_truecolor().hex
    )


def _mixed(one, other):
    return (
        "#"
        + bytes(
            round(0.55 * a + 0.45 * b) for a, b in zip(bytes.fromhex(one[1:]), bytes.fromhex(other[1:]), strict=True)
        ).hex()
    )


async def _main():
    parser = argparse.ArgumentParser()
    for name in ("log", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--run")
    parser.add_argument("--size", default="120x36")
    given = parser.parse_intermixed_args()
    async with watching(given.log, given.run, tuple(map(int, given.size.split("x")))) as tui:
        await tui.press(*given.keys)
        given.out.write_text(svg(tui), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(_main())

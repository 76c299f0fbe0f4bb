"""Turning values into text that is safe to show. Both front ends use it, so it must not import Textual."""

import re

from ..words import counted as counted
from ..words import dollars as dollars

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def literal(text: str) -> str:
    """Control characters spelled out, so that they neither reach the terminal nor vanish."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    line = " ".join(literal(text).split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def score(value: float | None) -> str:
    return "-" if value is None else f"{value:.7g}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"

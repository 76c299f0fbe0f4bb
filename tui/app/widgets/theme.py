"""The look. Colours are the terminal's own sixteen, and none carries a meaning that a word or a sign does not."""

ACCENT = "cyan"
GOOD = "green"
BAD = "red"
WARN = "yellow"
BEST = "bold green"
OTHER = "magenta"
FAINT = "dim"
STRONG = "bold"
KEY = "bold cyan"
CURSOR = "reverse cyan"
FOUND = "reverse yellow"
SERIES = ("cyan", "magenta", "yellow", "green", "blue", "red")
"""For things that need only be told apart, such as islands or models."""

_STATUSES = {
    **dict.fromkeys(("scored", "running"), GOOD),
    **dict.fromkeys(("pending", "paused", "stopping", "interrupted", "waiting"), WARN),
    **dict.fromkeys(("duplicate", "discarded"), FAINT),
    **dict.fromkeys(("finished", "stopped"), ACCENT),
}

THEME = "ansi-dark"

WIDE, TALL = 120, 36
"""From this size on, a screen has room for its full layout."""


def status_style(status: str) -> str:
    """Of a run or a candidate."""
    return _STATUSES.get(status, BAD)

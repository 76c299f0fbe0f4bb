"""Whether a gene's patterns hit a run's signals."""

import re
from collections.abc import Callable
from functools import lru_cache

MAX_EXPRESSIONS = 500
"""In one import. That many stay compiled."""
_EXPRESSION = re.compile(r"/(.+)/([a-z]*)", re.DOTALL)
_MEMORY = 2**20
"""Bytes that one compiled expression may take."""


@lru_cache(maxsize=8192)
def hits(patterns: tuple[str, ...], signals: tuple[str, ...]) -> int:
    """How many of the patterns match at least one signal."""
    folded = "\n".join(signals).lower()
    return sum(_hit(pattern, signals, folded) for pattern in patterns)


def is_expression(pattern: str) -> bool:
    return _EXPRESSION.fullmatch(pattern) is not None


def _hit(pattern: str, signals: tuple[str, ...], folded: str) -> bool:
    written = _EXPRESSION.fullmatch(pattern)
    if written and (search := _compiled(written[1], written[2] or "i")):
        return any(map(search, signals))
    return any(word in folded for each in pattern.lower().split("|") if (word := each.strip()))


@lru_cache(maxsize=MAX_EXPRESSIONS)
def _compiled(body: str, flags: str) -> Callable[[str], bool] | None:
    """RE2 takes linear time whatever the expression. A timeout would make a run's decisions depend on the clock."""
    import re2

    options = re2.Options()
    options.log_errors, options.max_mem, options.never_capture = False, _MEMORY, True
    modes = "".join(each for each in "ims" if each in flags)
    try:
        expression = re2.compile(f"(?{modes}){body}" if modes else body, options)
    except re2.error:
        return None
    return lambda signal: expression.search(signal) is not None

"""Make a model's output fit to store and to parse."""

import re

from ...words import printable
from .secrets import redact

_THOUGHT = re.compile(r"\s*+<(think|thinking|thought|reasoning)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_LONE_CLOSING = re.compile(r"</think>[ \t\r]*+(?:\n|\Z)|^</think>", re.MULTILINE)


def clean(text: str, key: str | None = None) -> str:
    """Valid UTF-8 with no NUL and no key."""
    return redact(encodable(text).replace("\0", ""), key)


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def storable(text: str) -> str:
    """Without NUL, at which SQL would cut it short, and without halves of surrogate pairs."""
    return encodable(text.replace("\0", "\ufffd"))


def one_line(text: str, limit: int = 500) -> str:
    """Someone else's words for an error message: short, and with no control characters."""
    line = printable(text, 20 * limit)
    return line if len(line) <= limit else f"{line[:limit]}…"


def split_thoughts(text: str) -> tuple[str, str]:
    """The answer, and the thoughts before it. Tags that are part of the answer's code stay there."""
    thoughts, at = [], 0
    while found := _THOUGHT.match(text, at):
        thoughts.append(found[2].strip())
        at = found.end()
    # Some chat templates put the opening tag in the prompt.
    if not at and (found := _LONE_CLOSING.search(text)) and text.count("```", 0, found.start()) % 2 == 0:
        thoughts, at = [text[: found.start()].strip()], found.end()
    return (text[at:].lstrip("\r\n") if at else text), "\n".join(thoughts)

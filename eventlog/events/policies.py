"""Changes in how the search itself works."""

from typing import Any

from .base import Event, TextId


class PolicyChanged(Event, frozen=True):
    decision = True
    policy: str
    change: str
    """What kind of change it is, such as `migration`."""
    reason: str
    detail: dict[str, Any] = {}
    text: TextId | None = None
    """A long text that the change brings in, such as a strategy."""

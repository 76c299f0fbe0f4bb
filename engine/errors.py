"""Errors whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_LISTED = 30


class InputError(Exception):
    """Something that the user gave is wrong. The message says what to do about it."""


class SetupError(Exception):
    """The machine, the checker or a provider cannot do the work. No candidate is to blame."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a mistyped name, which offers the nearest valid one."""
    names, name = sorted(known), name[:200]
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    listed = ", ".join(names[:MAX_LISTED]) + ", …" * (len(names) > MAX_LISTED)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {listed or 'none'}."
    return InputError(f"Unknown {kind} '{name}'. {hint}")

"""Counts, amounts, lists and one-line texts. Every part writes them, so this stands below all of them."""

from collections.abc import Sequence


def plural(number: int, noun: str) -> str:
    """The noun alone, for the words of a decision or a prompt, whose numbers must keep their form."""
    return noun if number == 1 else f"{noun}s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {plural(number, noun)}"


def dollars(known: float, unpriced_calls: int = 0, estimated: float = 0.0) -> str:
    """`estimated` is the part of the amount that no provider has reported."""
    amount = f"${known:.2f}" if known >= 1 or not known else f"${known:.4f}"
    if not unpriced_calls:
        return f"about {amount}" if estimated else amount
    return f"over {amount}" if known else "unknown"


def listed(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def printable(text: str, limit: int | None = None) -> str:
    """One line with no control characters, made of the text's first `limit` characters."""
    return " ".join("".join(each if each.isprintable() else " " for each in text[:limit]).split())

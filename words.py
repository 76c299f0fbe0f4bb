"""Counts in words. Every part writes them, so this stands below all of them."""


def plural(number: int, noun: str) -> str:
    """The noun alone, for the words of a decision or a prompt, whose numbers must keep their form."""
    return noun if number == 1 else f"{noun}s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {plural(number, noun)}"

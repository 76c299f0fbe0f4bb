"""Candidates that a person, or a program outside evolog, writes: `ask` and `tell`."""

from .base import Event, TextId


class PromptWanted(Event, frozen=True):
    """Someone asks what to write next."""


class PromptOffered(Event, frozen=True):
    decision = True
    wanted: int
    """The place in the run of the event that it answers."""
    candidate: int
    prompt: TextId


class ProgramTold(Event, frozen=True):
    code: TextId
    note: TextId | None = None
    candidate: int | None = None
    """The one that was offered. Without it, the program is the teller's own idea."""
    parent: int | None = None

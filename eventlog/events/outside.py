"""Candidates that a person, or a program outside evolog, writes: `ask` and `tell`."""

from collections.abc import Iterable

from .base import Event, TextId


class PromptWanted(Event, frozen=True):
    """Someone asks what to write next."""


class PromptOffered(Event, frozen=True):
    decision = True
    wanted: int
    """The event that it answers."""
    candidate: int
    prompt: TextId

    def texts(self) -> Iterable[TextId | None]:
        return (self.prompt,)


class ProgramTold(Event, frozen=True):
    code: TextId
    note: TextId | None = None
    candidate: int | None = None
    """The one that was offered. Without it, the program is the teller's own idea."""
    parent: int | None = None

    def texts(self) -> Iterable[TextId | None]:
        return (self.code, self.note)

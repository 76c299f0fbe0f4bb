"""Calls to a model, and to policy code that must run in the sandbox."""

from collections.abc import Iterable
from typing import Any, Literal

from .base import Event, Part, TextId


class Quote(Part, frozen=True):
    text: TextId


Prompt = tuple[str | Quote, ...]
"""Literal pieces and stored texts, to be joined in order."""


class CallRequested(Event, frozen=True):
    decision = True
    call: int
    purpose: str
    model: str
    system: Prompt
    user: Prompt
    size: int
    """The prompt's length in bytes."""
    candidate: int | None = None
    asker: str | None = None
    """The policy that gets the answer, if it is not a candidate's program."""
    max_tokens: int | None = None
    reserved: float = 0.0
    """The most that it can cost, held against `max_cost`."""

    def texts(self) -> Iterable[TextId | None]:
        return (piece.text for piece in self.system + self.user if isinstance(piece, Quote))


class CallDelayed(Event, frozen=True):
    """An outage or a rate limit. The call is tried again."""

    call: int
    cause: str
    wait: float


class CallAnswered(Event, frozen=True):
    call: int
    reply: TextId
    finish: str
    seconds: float
    candidate: int | None = None
    reasoning: TextId | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    notes: tuple[str, ...] = ()
    """What the client wants the user to know, such as a field that the server refused."""

    def texts(self) -> Iterable[TextId | None]:
        return (self.reply, self.reasoning)


class CallFailed(Event, frozen=True):
    call: int
    kind: Literal["outage", "billing", "config", "too_long", "refused", "lost"]
    """The first three stop the run. A `lost` call may have been billed, so the next try reserves its cost anew."""
    cause: str
    context: int | None = None
    """The model's context in tokens, if the server named it."""


class ScriptRequested(Event, frozen=True):
    """A function of untrusted Python is to be called in the sandbox, for a policy."""

    decision = True
    script: int
    asker: str
    purpose: str
    code: TextId
    function: str
    args: TextId
    """A JSON list."""
    seed: int

    def texts(self) -> Iterable[TextId | None]:
        return (self.code, self.args)


class ScriptFinished(Event, frozen=True):
    script: int
    value: Any = None
    error: str = ""

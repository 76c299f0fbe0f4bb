"""Calls to a model, and to policy code that must run in the sandbox."""

from typing import Any, Literal

from .base import Event, Part, TextId


class Quote(Part, frozen=True):
    text: TextId


Prompt = tuple[str | Quote, ...]
"""Literal pieces and stored texts, to be joined in order."""


class ModelTerms(Part, frozen=True):
    """A model's prices in dollars per million tokens, a cache write's for the prompt, and its context in tokens."""

    input_price: float | None = None
    output_price: float | None = None
    context: int | None = None
    long_from: int = 0
    long_prices: tuple[float, float] | None = None
    """The two prices for a prompt of more than `long_from` tokens."""
    tier_markup: float = 1.0
    """How many times these prices the dearest tier costs that the server may choose by itself."""
    route_markup: float = 1.0
    """How many times these prices a router may pay for a call under `max_cost`."""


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
    cache_marks: tuple[int, ...] = ()
    """The length in characters of each prefix of `system` and `user` together that the provider should cache."""


class CallDelayed(Event, frozen=True):
    """An outage or a rate limit. The call is tried again."""

    call: int
    cause: str
    wait: float


class CallProgress(Event, frozen=True):
    """A slow reply is still coming. `tokens` is approximate, and leaves out thinking that the server hides."""

    call: int
    tokens: int
    seconds: float


class CallAnswered(Event, frozen=True):
    call: int
    reply: TextId
    finish: str
    """`stop`, `length`, `refusal`, or `repetition` if evolog cut off a reply that only repeated itself."""
    seconds: float
    candidate: int | None = None
    reasoning: TextId | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    notes: tuple[str, ...] = ()
    """What the client wants the user to know, such as a field that the server refused."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    """Both are part of `input_tokens`."""
    estimated: bool = False
    tier: str = ""
    """The service tier, if the reply named one."""


class CallFailed(Event, frozen=True):
    call: int
    kind: Literal["outage", "billing", "config", "too_long", "refused", "lost", "abandoned", "cancelled"]
    """The first three stop the run. A `lost` call timed out or broke off, and is made anew.

    When a run is ended, a call that was sent is `abandoned`, and one that was waiting to be sent is `cancelled`.
    """
    cause: str
    context: int | None = None
    """The model's context in tokens, if the server named it."""
    candidate: int | None = None
    billed: bool = False
    """Whether it may have cost money. If so, a `cost` of None is unknown."""
    cost: float | None = None
    estimated: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float = 0.0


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


class ScriptFinished(Event, frozen=True):
    script: int
    value: Any = None
    error: str = ""

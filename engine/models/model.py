"""What the engine knows of a language model: its options, one call, and how a call fails."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec import Meta

from ...eventlog.events import ModelTerms

MAX_REPLY_TOKENS = 128_000
"""The most that current models write, thinking included."""

Terms = ModelTerms
Finish = Literal["stop", "length", "refusal", "repetition"]
ErrorKind = Literal["retry", "billing", "config", "too_long", "refused"]

_Amount = Annotated[float, Meta(ge=0, le=1e12)]
_Tokens = Annotated[int, Meta(ge=1)]

# Request fields that `extra` may not set, with what to do instead.
_RESERVED_FIELDS = {
    "model": "name the model with --model",
    "messages": "evolog writes the prompt",
    "system": "evolog writes the prompt",
    "input": "evolog writes the prompt",
    "instructions": "evolog writes the prompt",
    "background": "evolog waits for each reply",
    "n": "each call gives one reply",
    "max_tokens": "set model.max_tokens",
    "max_completion_tokens": "set model.max_tokens",
    "max_output_tokens": "set model.max_tokens",
}


class ModelOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Settings of one model. A request field left at None is not sent."""

    weight: _Amount = 1.0
    """This model's share of the calls, relative to the other models' weights."""
    base_url: str | None = None
    """The server, as given by the user. It may receive a key."""
    task_url: str | None = None
    """The server, as named by a task's file. It receives a key only if it is that key's own provider."""
    api_key_env: str | None = None
    """The environment variable that holds the key. Only the user may set this."""
    api: Literal["chat", "responses", "messages"] | None = None
    """The API to speak, where the provider and the model do not settle it."""
    service_tier: str | None = None
    """`flex` is slower and costs half, on some OpenAI and Gemini models. `auto` lets an OpenAI project choose."""
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    """The sampling temperature."""
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    """The share of probability to sample from."""
    max_tokens: _Tokens | None = None
    """The longest reply in tokens, reasoning included."""
    context: _Tokens | None = None
    """The tokens that prompt and reply may take together."""
    reasoning_effort: str | None = None
    """How hard a reasoning model thinks, in the provider's own word, such as `none` or `low`. `null` unsets it."""
    input_price: _Amount | None = None
    """Dollars per million prompt tokens."""
    output_price: _Amount | None = None
    """Dollars per million reply tokens."""
    cached_price: _Amount | None = None
    """Dollars per million prompt tokens that are read from the provider's cache."""
    timeout: Annotated[float, Meta(gt=0, le=1e12)] = 1800.0
    """Seconds that one call may take, from connecting to the last byte."""
    patience: _Amount = 86400.0
    """Seconds of outage to wait out before the run stops."""
    extra: dict[str, Any] = {}
    """More fields for the body of each request, such as `{"seed": 1}` or `{"stream": false}`."""

    def __post_init__(self) -> None:
        for name in ("base_url", "task_url"):
            if (url := getattr(self, name)) is not None:
                check_url(name, url)
        # The value is not quoted: it may be a key, pasted where its variable's name belongs.
        if self.api_key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", self.api_key_env):
            raise ValueError("api_key_env must be the name of an environment variable, such as MY_API_KEY")
        if self.reasoning_effort is not None and not self.reasoning_effort.isalnum():
            raise ValueError("reasoning_effort must be one word, such as low, medium or high")
        for name, advice in _RESERVED_FIELDS.items():
            if name in self.extra:
                raise ValueError(f"extra cannot set {name!r}: {advice}")


def check_url(name: str, url: str) -> None:
    """Raise ValueError unless `url` is an HTTP address with no secret in it, since URLs are recorded."""
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.strip().isprintable() or " " in url.strip():
        raise ValueError(f"{name} must be an http or https address, such as http://localhost:8000/v1")
    secret_query = any(re.search("key|token|secret|password", key, re.I) for key, _ in parse_qsl(parts.query))
    if "@" in parts.netloc or secret_query:
        raise ValueError(
            f"{name} must not hold a password or key: put it in an environment variable, "
            "and name that with --set model.api_key_env=VARIABLE"
        )


@dataclass(frozen=True)
class Request:
    """One prompt. If the model's options also set `max_tokens`, the lower limit holds."""

    system: str
    user: str
    max_tokens: int | None = None
    cache_marks: tuple[int, ...] = ()
    """The length of each prefix of `system + user` that the provider should cache."""
    on_tokens: Callable[[int], None] = field(default=lambda tokens: None, compare=False, repr=False)
    """Hears about how many tokens have come so far."""
    capped: bool = False
    """Money is reserved for it, which its bill must not pass."""


class Reply(msgspec.Struct, frozen=True):
    """One answer. Its texts are valid UTF-8 without NUL, and a count or cost of None is unknown."""

    text: str
    finish: Finish = "stop"
    reasoning: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    notes: tuple[str, ...] = ()
    """What the user should hear, such as an option that the server refused. A client says each once."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False
    tier: str = ""


class ModelError(Exception):
    """A call that gave no reply. The message has the cause and what to do, and never a key.

    kind     retry: an outage or rate limit. billing: the account is empty. config: a wrong key,
             name, URL or option. too_long: the prompt exceeds the context. refused: this one
             prompt was turned down, and others may pass.
    wait     seconds that the server asked to be left alone.
    context  the model's context in tokens, if a too_long answer stated it.
    maybe_billed  the request got through but no usable reply came back, so it may have cost money.
    partial  what did come back, with the bill if the server stated it.
    """

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        wait: float | None = None,
        context: int | None = None,
        maybe_billed: bool = False,
        partial: Reply | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait
        self.context = context
        self.maybe_billed = maybe_billed
        self.partial = partial


class Model(Protocol):
    @property
    def terms(self) -> Terms: ...

    async def complete(self, request: Request) -> Reply:
        """Make one attempt, or raise ModelError. Waiting and trying again are the caller's job."""

    async def aclose(self) -> None: ...

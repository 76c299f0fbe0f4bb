"""Making a prompt into a request that fits the model's context and the money left."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import msgspec

from ...eventlog.events import CallRequested, ModelTerms, Prompt, Quote
from ..errors import InputError
from ..models.endpoints import suggestion
from ..models.model import MAX_REPLY_TOKENS
from ..settings import Settings
from ..state import money
from ..state.money import BYTES_PER_TOKEN, FRAMING_TOKENS, REPLY_TOKENS, terms
from ..state.state import State

UNKNOWN_CONTEXT = 32_768
MAX_CACHE_MARKS = 4
LONGEST_LITERAL = 120
"""A longer piece of a prompt is stored as a text, so that it takes room only once."""


class _CacheMark(str):
    pass


CACHE_MARK = _CacheMark()
"""An empty piece which says that the prompt up to here will be sent again, so that the provider should cache it."""

Pieces = Sequence[str | Quote]


class Ask(msgspec.Struct, frozen=True):
    """A question for a model. The policy's `answered` gets the reply; if the engine dies first, nothing does."""

    purpose: str
    model: str
    system: Pieces
    user: Pieces
    candidate: int | None = None


def size_of(run: State, pieces: Pieces) -> int:
    return sum(len(run.texts.raw(piece.text) if isinstance(piece, Quote) else piece.encode()) for piece in pieces)


def room(run: State, model: str) -> int:
    """The bytes that a prompt may take, leaving the model room to reply."""
    context = _context(run, model) or UNKNOWN_CONTEXT
    reply = min(run.settings.model_options(model).max_tokens or REPLY_TOKENS, context // 2)
    fits = (context - reply - FRAMING_TOKENS) * BYTES_PER_TOKEN
    return min(fits, run.prompt_limits.get(model, fits))


def has_slot(run: State) -> bool:
    return len(run.flight.calls) < run.settings.call_slots


def request(run: State, ask: Ask, asker: str | None = None) -> CallRequested | None:
    """The request for a question, or None if `max_cost` cannot cover its worst case now."""
    size = size_of(run, ask.system) + size_of(run, ask.user)
    limit = run.settings.model_options(ask.model).max_tokens
    capped, reserved = run.settings.max_cost is not None, 0.0
    if limit is None and capped:
        limit = MAX_REPLY_TOKENS
    if limit and (context := _context(run, ask.model)):
        limit = min(limit, max(context - size // BYTES_PER_TOKEN - FRAMING_TOKENS, context // 4))
    if limit and capped:
        limit = money.reply_limit(run, ask.model, size, limit)
        if limit is None:
            return None
        reserved = money.worst_case(run, ask.model, size, limit) or 0.0
    return CallRequested(
        call=run.requests,
        purpose=ask.purpose,
        model=ask.model,
        system=_stored(run, ask.system),
        user=_stored(run, ask.user),
        size=size,
        candidate=ask.candidate,
        asker=asker,
        max_tokens=limit,
        reserved=reserved,
        cache_marks=_cache_marks(run, [*ask.system, *ask.user]),
    )


def text_of(run: State, prompt: Pieces) -> str:
    return "".join(run.texts[piece.text] if isinstance(piece, Quote) else piece for piece in prompt)


def _context(run: State, model: str) -> int | None:
    return run.contexts.get(model) or terms(run, model).context


def _cache_marks(run: State, pieces: Pieces) -> tuple[int, ...]:
    places = [place for place, piece in enumerate(pieces) if piece is CACHE_MARK]
    ends = list(accumulate(len(text_of(run, [piece])) for piece in pieces[: max(places, default=-1) + 1]))
    return tuple(sorted({ends[place] for place in places} - {0})[-MAX_CACHE_MARKS:])


def _stored(run: State, pieces: Pieces) -> Prompt:
    stored: list[str | Quote] = []
    for piece in pieces:
        if isinstance(piece, str) and (len(piece) > LONGEST_LITERAL or "\0" in piece):
            stored.append(Quote(run.texts.put(piece)))
        elif isinstance(piece, str) and stored and isinstance(stored[-1], str):
            stored[-1] += piece
        elif piece:
            stored.append(piece)
    return tuple(stored)


def require_prices(settings: Settings, known: Mapping[str, ModelTerms]) -> None:
    for name, prices in known.items() if settings.max_cost is not None else ():
        if prices.input_price is None or prices.output_price is None:
            raise InputError(
                f"--max-cost needs the price of {name}, which is unknown.{suggestion(name)}"
                " Give the price in dollars per million tokens:"
                " --set model.input_price=0.5 --set model.output_price=1.5"
            )

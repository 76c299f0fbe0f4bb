"""Making a prompt into a request that fits the model's context and the money left."""

import math
from collections.abc import Mapping, Sequence

import msgspec

from ...eventlog.events import CallRequested, ModelTerms, Prompt, Quote
from ..errors import InputError
from ..settings import Settings
from ..state.limits import money_left
from ..state.state import State

BYTES_PER_TOKEN = 3
"""A cautious guess, for fitting a context. Cost is reserved at one byte a token, which no tokeniser exceeds."""
FRAMING_TOKENS = 64
REPLY_TOKENS = 16_384
"""The token limit under `max_cost`, unless the user sets one."""
FEWEST_REPLY_TOKENS = 1024
UNKNOWN_CONTEXT = 32_768
LONGEST_LITERAL = 120
"""A longer piece of a prompt is stored as a text, so that it takes room only once."""


Pieces = Sequence[str | Quote]


class Ask(msgspec.Struct, frozen=True):
    """A question for a model. The policy's `answered` gets the reply; if the engine dies first, nothing does."""

    purpose: str
    model: str
    system: Pieces
    user: Pieces
    candidate: int | None = None


def terms(run: State, model: str) -> ModelTerms:
    return run.engine.terms.get(model, ModelTerms()) if run.engine else ModelTerms()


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
    if limit is None and run.settings.max_cost is not None:
        limit = REPLY_TOKENS
    if limit and (context := _context(run, ask.model)):
        limit = min(limit, max(context - size // BYTES_PER_TOKEN - FRAMING_TOKENS, context // 4))
    reserved = 0.0
    if limit and run.settings.max_cost is not None:
        prices = terms(run, ask.model)
        if prices.input_price is None or prices.output_price is None:
            return None
        prompt_cost, per_token = (size + FRAMING_TOKENS) * prices.input_price / 1e6, prices.output_price / 1e6
        spare = money_left(run) - prompt_cost
        if spare < limit * per_token:
            # With nothing left in flight to free money, a shorter reply is better than none.
            affordable = math.floor(spare / per_token) if per_token else 0
            if run.flight.calls or affordable < max(FEWEST_REPLY_TOKENS, _usual_reply(run)):
                return None
            limit = affordable
        reserved = prompt_cost + limit * per_token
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
    )


def text_of(run: State, prompt: Pieces) -> str:
    return "".join(run.texts[piece.text] if isinstance(piece, Quote) else piece for piece in prompt)


def _context(run: State, model: str) -> int | None:
    return run.contexts.get(model) or terms(run, model).context


def _usual_reply(run: State) -> int:
    """Twice the mean so far. A limit below it would pay for a reply that is cut off."""
    return 2 * run.usage.output_tokens // max(1, run.usage.calls)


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
                f"--max-cost needs the price of {name}, which is unknown. Give it in dollars per million tokens:"
                " --set model.input_price=0.5 --set model.output_price=1.5"
            )

"""What a call may cost, what is left of `max_cost`, and how long a reply that allows.

A call's worst case is reserved before it is made. If its bill never becomes known, the reserve is its cost.
"""

import math

from msgspec.structs import replace

from ...eventlog import events as ev
from ..models.model import MAX_REPLY_TOKENS
from .state import ReplyStats, State, Usage

BYTES_PER_TOKEN = 3
"""A cautious guess. Cost is reserved at one byte a token, which no tokeniser exceeds."""
FRAMING_TOKENS = 64
REPLY_TOKENS = 16_384
"""The room that a reply gets in a context, and the least that it gets under `max_cost` while money lasts."""
MIN_REPLY_TOKENS = 1024


def terms(run: State, model: str) -> ev.ModelTerms:
    return run.engine.terms.get(model, ev.ModelTerms()) if run.engine else ev.ModelTerms()


def money_left(run: State) -> float:
    return _unspent(run) - sum(call.reserved for call in run.flight.calls.values())


def worst_case(run: State, model: str, size: int, tokens: int) -> float | None:
    """The most that a prompt of `size` bytes and a reply of `tokens` can cost. None if a price is unknown."""
    prices = _prices(run, model, size + FRAMING_TOKENS)
    return prices and (size + FRAMING_TOKENS) * prices[0] + tokens * prices[1]


def reply_limit(run: State, model: str, size: int, most: int) -> int | None:
    """The token limit, up to `most`, of a call under `max_cost`. None if there is too little money for it now.

    A limit that cuts a reply off wastes all that was paid for it. But a high one holds money back from other calls,
    and is charged in full if the reply is lost. So a call gets its share of the money, and at least what it may need.
    """
    prices = _prices(run, model, size + FRAMING_TOKENS)
    if prices is None:
        return None
    spare, per_token = money_left(run) - (size + FRAMING_TOKENS) * prices[0], prices[1]
    if spare < 0 or not per_token:
        return None if spare < 0 else most
    seen, limit = _seen(run, model), most
    if run.settings.model_options(model).max_tokens is None:
        affordable = _unspent(run) / per_token
        needed = max(REPLY_TOKENS, 4 * seen.longest if seen.count else min(2 * REPLY_TOKENS, affordable / 2))
        shares = max(10, 2 * run.settings.call_slots) if seen.count else 3
        share = 0 if seen.bill_unknown else affordable / shares
        limit = math.floor(min(most, max(needed, share)))
    if limit * per_token <= spare:
        return limit
    # With nothing in flight to free money, a lower limit is better than no call, if a usual reply fits twice.
    limit = math.floor(spare / per_token)
    enough = limit >= max(MIN_REPLY_TOKENS, 2 * seen.tokens // max(1, seen.count))
    return limit if enough and not run.flight.calls else None


class Estimate:
    """The cost of a call whose bill is unknown: its reserve, or without a cap, that of the longest reply so far."""

    def __init__(self, run: State, call: ev.CallRequested) -> None:
        self._call = call
        self._prices = _prices(run, call.model, call.size // BYTES_PER_TOKEN)
        self._likely = min(_seen(run, call.model).longest or REPLY_TOKENS, call.max_tokens or MAX_REPLY_TOKENS)

    def after(self, tokens: int) -> float | None:
        """Given the tokens that had arrived."""
        if self._call.reserved or self._prices is None:
            return self._call.reserved or None
        return self._call.size / BYTES_PER_TOKEN * self._prices[0] + max(tokens, self._likely) * self._prices[1]


def abandoned(run: State) -> list[ev.CallFailed]:
    """The end of each call that an engine left in flight when it was killed."""
    events = []
    for call in run.flight.calls.values():
        progress = run.flight.progress.get(call.call)
        cost = Estimate(run, call).after(progress.tokens if progress else 0)
        failure = ev.CallFailed(call.call, "abandoned", "The engine died before the reply was recorded.")
        events.append(replace(failure, candidate=call.candidate, billed=True, cost=cost, estimated=bool(cost)))
    return events


def final_usage(run: State, status: str) -> Usage:
    """The run's usage, with the calls that were in flight if its engine has died."""
    usage = replace(run.usage)
    for failure in () if status in ("running", "paused") else abandoned(run):
        usage.lost_calls += 1
        charge(usage, failure.cost, failure.estimated)
    return usage


def charge(usage: Usage, cost: float | None, estimated: bool) -> None:
    usage.unpriced_calls += cost is None
    usage.cost += cost or 0.0
    usage.estimated_cost += (cost or 0.0) * estimated


def out_of_money(run: State) -> ev.SearchEnded:
    usage, reason = run.usage, "Another call could cost more than is left of --max-cost."
    if usage.estimated_cost:
        reason += f" ${usage.estimated_cost:.2f} of it is held for calls whose bill is unknown."
    return ev.SearchEnded("max_cost", reason, "failed" if usage.lost_calls and not usage.calls else "finished")


def _unspent(run: State) -> float:
    return math.inf if run.settings.max_cost is None else run.settings.max_cost - run.usage.cost


def _seen(run: State, model: str) -> ReplyStats:
    return run.replies.get(model) or ReplyStats()


def _prices(run: State, model: str, prompt_tokens: int) -> tuple[float, float] | None:
    """The most that one token of the prompt, and one of the reply, can cost."""
    known = terms(run, model)
    if known.input_price is None or known.output_price is None:
        return None
    prices = known.input_price, known.output_price
    if known.long_prices and prompt_tokens > known.long_from:
        prices = known.long_prices
    factor = known.route_markup * (known.tier_markup if _seen(run, model).tiered else 1) / 1e6
    return prices[0] * factor, prices[1] * factor

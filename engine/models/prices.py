"""What a model's tokens cost: the user's own prices, else the table that ships with genai-prices."""

import json
import math
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from .endpoints import ANTHROPIC, DEEPSEEK, GEMINI, OPENAI, OPENROUTER, Endpoint
from .model import ModelOptions, Request, Terms

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_TABLE_NAMES = {
    OPENAI: "openai",
    ANTHROPIC: "anthropic",
    GEMINI: "google",
    DEEPSEEK: "deepseek",
    OPENROUTER: "openrouter",
}
# Multiples of the standard price, for where the table has no figure.
CACHE_WRITE, LONG_CACHE_WRITE = 1.25, 2.0
_TIERS = {"flex": 0.5, "priority": 2.0, "fast": 2.0, "ultrafast": 6.0}
_GEMINI_TIERS = {"flex": 0.5, "priority": 1.8}
_US_ONLY = 1.1
_DEAREST_ROUTE = 2.0
"""OpenRouter's hosts of one model differ in price. A lower ceiling would often leave none."""


class Usage(NamedTuple):
    """Cached tokens are part of `input`, and reasoning is part of `output`."""

    input: int | None = None
    output: int | None = None
    cache_read: int = 0
    cache_write: int = 0
    long_cache_write: int = 0
    """The part of `cache_write` that is kept for an hour or more."""
    charged: float | None = None
    """Dollars, where the provider itself states them."""
    tier: str = ""
    """OpenAI's and Gemini's `service_tier`, or Anthropic's `speed`."""
    region: str = ""


class _Rates(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    long_cache_write: float


class Prices:
    """The table holds only at a provider's own URL. The user's prices are those of the tier that they ask for."""

    def __init__(self, endpoint: Endpoint | None, options: ModelOptions) -> None:
        self._endpoint, self._options = endpoint, options
        self._provider = endpoint.provider if endpoint else None
        self._official = endpoint is not None and endpoint.official
        asked = options.extra.get("speed") if self._provider is ANTHROPIC else endpoint and tier_for(endpoint, options)
        self._tier, self._region = str(asked or ""), str(options.extra.get("inference_geo") or "")
        if self._tier == "flex" and options.output_price is None:
            self._tier = ""  # A server may ignore it, so the discount counts only where a reply names it.

    @cached_property
    def terms(self) -> Terms:
        listing, now = self._listing if self._official else None, datetime.now(UTC)
        context = self._options.context or (listing.context_window if listing else None)
        # Prices can depend on the hour, and can change during a long run.
        hours = [now + timedelta(hours=hour) for hour in range(7 * 24 if listing else 1)]
        short, long = self._highest(hours, 0), self._highest(hours, math.inf)
        if short is None:
            return Terms(context=context)
        long_from = 0
        if listing and long != short:
            prices = [price for hour in hours for price in vars(listing.get_prices(hour)).values()]
            long_from = min(tier.start for price in prices for tier in getattr(price, "tiers", ()))
        route_markup = _DEAREST_ROUTE if self._provider is OPENROUTER else 1.0
        return Terms(*short, context, long_from, long if long_from else None, self._tier_markup, route_markup)

    def ceiling(self, request: Request) -> dict[str, Any]:
        """The fields that keep OpenRouter from a route that costs more than was reserved for the call."""
        terms, routing = self.terms, self._options.extra.get("provider") or {}
        if not (request.capped and self._provider is OPENROUTER and isinstance(routing, dict)):
            return {}
        prices = {"prompt": terms.input_price or 0, "completion": terms.output_price or 0}
        return {"provider": {"max_price": {part: terms.route_markup * each for part, each in prices.items()}} | routing}

    def cost(self, usage: Usage) -> float | None:
        """Dollars, or None if a price or a count is unknown."""
        if usage.charged is not None:
            return usage.charged
        if self._options.input_price == self._options.output_price == 0:
            return 0.0
        if usage.input is None or usage.output is None:
            return None
        rates = self._rates(datetime.now(UTC), usage.input, bool(usage.cache_read))
        if rates is None:
            return None
        read = min(usage.cache_read, usage.input)
        written = min(usage.cache_write, usage.input - read)
        long = min(usage.long_cache_write, written)
        counts = usage.input - read - written, usage.output, read, written - long, long
        served = self._factor(usage.tier or self._tier, usage.region or self._region)
        return sum(rate * count for rate, count in zip(rates, counts, strict=True)) / 1e6 * served / self._asked_factor

    @cached_property
    def _listing(self) -> "ModelInfo | None":
        if self._endpoint is None or self._endpoint.provider not in _TABLE_NAMES:
            return None
        import genai_prices  # slow to import; it reads its bundled table and never goes online unasked

        provider, name = _TABLE_NAMES[self._endpoint.provider], self._endpoint.names[0]
        try:
            return genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider).model
        except LookupError:
            return None

    def _rates(self, time: datetime, prompt_tokens: float, with_reads: bool = False) -> _Rates | None:
        """At the tier that is asked for. Without a price for reading the cache, it costs as other input."""
        options, listed = self._options, {}
        if (self._official or with_reads) and self._listing:
            if self._provider is DEEPSEEK and time.weekday() >= 5:  # the table knows hours, but not weekends
                time = time.replace(hour=12)
            prices = vars(self._listing.get_prices(time))
            listed = {key: _at_length(price, prompt_tokens) for key, price in prices.items() if price is not None}
        read, write = (
            listed[key] * self._asked_factor if own is None and self._official and key in listed else own
            for own, key in ((options.input_price, "input_mtok"), (options.output_price, "output_mtok"))
        )
        if read is None or write is None:
            return None

        def share(key: str, otherwise: float) -> float:
            return read * (listed[key] / listed["input_mtok"] if listed.get(key) else otherwise)

        cached = share("cache_read_mtok", 1) if options.cached_price is None else options.cached_price
        surcharged = self._provider in (OPENAI, ANTHROPIC, OPENROUTER)
        written = share("cache_write_mtok", CACHE_WRITE if surcharged else 1)
        return _Rates(read, write, cached, written, share("cache_write_1h_mtok", LONG_CACHE_WRITE))

    def _highest(self, hours: list[datetime], prompt_tokens: float) -> tuple[float, float] | None:
        rates = [found for hour in hours if (found := self._rates(hour, prompt_tokens))]
        if not rates:
            return None
        kept_long = any(f'"ttl": "{ttl}"' in json.dumps(self._options.extra) for ttl in ("1h", "12h"))
        inputs = [max(each.input, each.cache_write, each.long_cache_write * kept_long) for each in rates]
        return max(inputs), max(each.output for each in rates)

    @cached_property
    def _asked_factor(self) -> float:
        return self._factor(self._tier, self._region)

    @property
    def _tier_markup(self) -> float:
        """An account's own settings choose what the request leaves open, and a cheap tier may be ignored."""
        if self._provider is ANTHROPIC:
            return 1.0 if self._region else _US_ONLY
        left_open = self._provider is OPENAI and self._tier in ("", "auto")
        return max(1.0, self._factor("priority" if left_open else "", "") / self._asked_factor)

    def _factor(self, tier: str, region: str) -> float:
        """The multiple of the standard price."""
        factor = (_GEMINI_TIERS if self._provider is GEMINI else _TIERS).get(tier, 1.0)
        if tier in _TIERS and self._official and self._listing:
            field, now = "speed" if self._provider is ANTHROPIC else "service_tier", datetime.now(UTC)
            standard, tiered = (self._listing.get_prices(now, each).output_mtok for each in (None, {field: tier}))
            if standard and tiered and standard != tiered:
                factor = _at_length(tiered, 0) / _at_length(standard, 0)
        return factor * (_US_ONLY if region == "us" else 1.0)


def tier_for(endpoint: Endpoint, options: ModelOptions) -> str | None:
    """The `service_tier` to ask for. Left open, an OpenAI project's own setting may double the price."""
    pinned = "default" if endpoint.is_openai else None
    tier: str | None = options.extra.get("service_tier", options.service_tier or pinned)
    return tier


def _at_length(price: Any, prompt_tokens: float) -> float:
    """Some prices rise, for the whole call, with the length of the prompt."""
    passed = [tier.price for tier in getattr(price, "tiers", ()) if prompt_tokens > tier.start]
    return float(passed[-1] if passed else getattr(price, "base", price))

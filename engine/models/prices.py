"""What a model's tokens cost: the user's own prices, else the table that ships with genai-prices."""

from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from .model import ModelOptions, Terms

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_TABLE_NAMES = {"openai": "openai", "anthropic": "anthropic", "gemini": "google", "openrouter": "openrouter"}


class Usage(NamedTuple):
    """Cached tokens are part of `input`, and reasoning is part of `output`."""

    input: int | None = None
    output: int | None = None
    cache_read: int = 0
    cache_write: int = 0
    charged: float | None = None
    """Dollars, where the provider itself states them."""


class Prices:
    """`provider` is None for a server that is not a known provider's own, whose prices no table has."""

    def __init__(self, provider: str | None, model: str, options: ModelOptions) -> None:
        self._provider = _TABLE_NAMES.get(provider or "")
        self._model = model
        self._options = options
        self._variant = {"service_tier": str(tier)} if (tier := options.extra.get("service_tier")) else None

    @cached_property
    def _listing(self) -> "ModelInfo | None":
        if self._provider is None:
            return None
        import genai_prices  # slow to import; it reads its bundled table and never goes online unasked

        try:
            return genai_prices.calc_price(genai_prices.Usage(), self._model, provider_id=self._provider).model
        except LookupError:
            return None

    @cached_property
    def terms(self) -> Terms:
        options, listing = self._options, self._listing
        # Prices can depend on the hour, and can change during a long run.
        hours = [datetime.now(UTC) + timedelta(hours=hour) for hour in range(7 * 24)]
        listed = [listing.get_prices(hour, self._variant) for hour in hours] if listing else []
        inputs = ["input_mtok", "cache_write_mtok"]
        inputs += ["cache_write_1h_mtok"] if "cache_control" in options.extra else []
        return Terms(
            _highest(listed, inputs) if options.input_price is None else options.input_price,
            _highest(listed, ["output_mtok"]) if options.output_price is None else options.output_price,
            options.context or (listing.context_window if listing else None),
        )

    def cost(self, usage: Usage) -> float | None:
        """Dollars, or None if a price or a count is unknown."""
        own = (self._options.input_price, self._options.output_price)
        if usage.charged is not None:
            return usage.charged
        if own == (0, 0):
            return 0.0
        if usage.input is None or usage.output is None or None in (self.terms.input_price, self.terms.output_price):
            return None
        listed = self._listed_cost(usage, usage.input) if None in own else (0.0, 0.0)
        return sum(
            dollars if price is None else price * tokens / 1e6
            for price, tokens, dollars in zip(own, (usage.input, usage.output), listed, strict=True)
        )

    def _listed_cost(self, usage: Usage, total_input: int) -> tuple[float, float]:
        import genai_prices

        assert self._listing is not None
        read = min(usage.cache_read, total_input)
        counts = genai_prices.Usage(
            input_tokens=total_input,
            output_tokens=usage.output,
            cache_read_tokens=read,
            cache_write_tokens=min(usage.cache_write, total_input - read),
        )
        price = self._listing.get_prices(datetime.now(UTC), self._variant).calc_price(counts)
        return float(price["input_price"]), float(price["output_price"])


def _highest(listed: "list[ModelPrice]", keys: list[str]) -> float | None:
    prices = [price for each in listed for key in keys if (price := vars(each).get(key)) is not None]
    tiers = [tier.price for price in prices for tier in getattr(price, "tiers", ())]
    return max(map(float, [getattr(price, "base", price) for price in prices] + tiers), default=None)

import re
from datetime import UTC, datetime
from pathlib import Path

import genai_prices
import pytest

from evolog.engine.errors import InputError
from evolog.engine.models import prices as prices_module
from evolog.engine.models.endpoints import PROVIDERS, resolve
from evolog.engine.models.model import ModelOptions
from evolog.engine.models.prices import Prices, Usage
from evolog.engine.prompts.calls import require_prices
from evolog.engine.settings import Settings
from support.model_server import failure

ROOT = Path(__file__).parents[3]
CURRENT = [f"{provider.name}/{model}" for provider in PROVIDERS.values() for model in provider.models]
OWN = {"base_url": "http://localhost:8000/v1", "input_price": 2, "output_price": 10}
MILLION = Usage(1_000_000, 0)


@pytest.fixture(autouse=True)
def keys(monkeypatch, no_real_keys):
    for provider in PROVIDERS.values():
        for variable in provider.key_variables:
            monkeypatch.setenv(variable, "k")


def prices_of(name, **options):
    return Prices(resolve(name, ModelOptions(**options)), ModelOptions(**options))


def at(monkeypatch, *moment):
    now = datetime(*moment, tzinfo=UTC)
    monkeypatch.setattr(prices_module, "datetime", type("Clock", (), {"now": lambda zone: now}))
    return now


@pytest.mark.parametrize("name", CURRENT)
@pytest.mark.parametrize("prompt", [10_000, 500_000])
def test_a_current_model_costs_what_the_table_says_and_never_more_than_its_terms(monkeypatch, name, prompt):
    now, (provider, model) = at(monkeypatch, 2027, 1, 4, 2), name.split("/")
    prices, written = prices_of(name), 2000 * (provider in ("openai", "anthropic"))
    counts = {"input_tokens": prompt, "output_tokens": 700, "cache_read_tokens": 4000, "cache_write_tokens": written}
    listed = genai_prices.calc_price(
        genai_prices.Usage(**counts),
        model,
        provider_id=provider.replace("gemini", "google"),
        genai_request_timestamp=now,
    )
    assert prices.cost(Usage(prompt, 700, 4000, written)) == pytest.approx(float(listed.total_price))
    terms = prices.terms
    read, write = terms.long_prices if 0 < terms.long_from < prompt else (terms.input_price, terms.output_price)
    assert prices.cost(Usage(prompt, 700, 0, prompt)) == pytest.approx((prompt * read + 700 * write) / 1e6)
    assert prices.cost(Usage(None, 5)) is None


def test_the_docs_name_only_current_models():
    named = re.compile(r"\b(?:gpt-\d|claude-[a-z]+-\d|claude-\d|gemini-\d|deepseek-[fvcr]|o[134]-)[\w.-]*\w")
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    found = {(page.name, re.sub(r"\.[a-z_]+$", "", name)) for page in pages for name in named.findall(page.read_text())}
    assert found
    assert {each for each in found if not any(name.endswith(f"/{each[1]}") for name in CURRENT)} == set()


@pytest.mark.parametrize(
    ("name", "options", "usage", "dollars"),
    [
        ("openai/gpt-6.1-terra", {"service_tier": "flex"}, Usage(1, 10**6, tier="flex"), 2.5),
        ("openai/gpt-6.1-terra", {"service_tier": "auto"}, Usage(1, 10**6, tier="priority"), 10),
        ("openai/gpt-6.1-terra", {"service_tier": "priority"}, Usage(1, 10**6, tier="default"), 5),
        ("gemini/gemini-4-neon", {"service_tier": "flex"}, MILLION, 3),
        ("gemini/gemini-3.8-flash", {"service_tier": "priority"}, MILLION, 2.7),
        ("anthropic/claude-opus-5-6", {"extra": {"speed": "fast"}}, MILLION._replace(tier="fast", region="us"), 8.8),
        ("anthropic/claude-opus-5-6", {}, MILLION._replace(region="us"), 4.4),
        ("anthropic/claude-opus-5-6", {"extra": {"cache_control": {"ttl": "1h"}}}, Usage(10**6, 0, 0, 10**6, 10**6), 8),
        ("anthropic/claude-opus-5-6", {"input_price": 1}, Usage(10**6, 10**6), 21),
        ("m", OWN, MILLION._replace(cache_write=10**6, tier="priority"), 5),
        ("m", OWN | {"service_tier": "flex"}, MILLION._replace(tier="flex"), 2),
        ("m", OWN | {"service_tier": "flex"}, MILLION._replace(tier="default"), 4),
        ("m", OWN, MILLION._replace(cache_read=10**6), 2),
        ("m", OWN | {"cached_price": 0.5}, MILLION._replace(cache_read=10**6), 0.5),
    ],
)
def test_tiers_and_caches_are_priced_and_reserved_for(monkeypatch, name, options, usage, dollars):
    at(monkeypatch, 2027, 1, 4)
    prices = prices_of(name, **options)
    assert prices.cost(usage) == pytest.approx(dollars, abs=1e-5)
    terms = prices.terms
    worst = (usage.input * terms.input_price + usage.output * terms.output_price) * terms.tier_markup / 1e6
    assert worst >= dollars - 1e-5


@pytest.mark.parametrize(("day", "hour", "dollars"), [(4, 2, 0.3), (4, 12, 0.15), (2, 2, 0.15)])
def test_deepseek_is_cheaper_off_peak_and_reserved_at_its_peak(monkeypatch, day, hour, dollars):
    at(monkeypatch, 2027, 1, day, hour)
    prices = prices_of("deepseek-flash", base_url="https://api.deepseek.com")
    assert (prices.cost(MILLION), prices.terms.input_price) == pytest.approx((dollars, 0.3))


def test_a_gateway_keeps_its_own_names_for_deepseek(monkeypatch):
    assert resolve("deepseek/deepseek-flash", ModelOptions()).names == ("deepseek-flash",)
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    endpoint = resolve("deepseek/deepseek-flash", ModelOptions(base_url=OWN["base_url"]))
    assert (endpoint.names, endpoint.key) == (("deepseek/deepseek-flash",), "k")


async def test_an_unknown_or_retired_name_gets_near_ones(call):
    error = await call(failure(404, "model: claude-opus-4-1"), name="anthropic/claude-opus-4-1")
    assert "Current models: anthropic/claude-opus-5-6, " in str(error)
    with pytest.raises(InputError, match=r"Current models: openai/gpt-6-luna, "):
        require_prices(Settings(max_cost=1), {"openai/gpt6-luna": prices_of("openai/gpt6-luna").terms})

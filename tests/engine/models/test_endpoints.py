import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.models.endpoints import resolve
from evolog.engine.models.failures import read_failure
from evolog.engine.models.model import ModelError, ModelOptions
from evolog.engine.models.providers import connect, key_status, provider_of
from evolog.engine.models.secrets import redact

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
ROUTER = "https://openrouter.ai/api/v1"
OWN = "http://localhost:8000/v1"


@pytest.fixture
def keys(monkeypatch):
    for name in ("openai", "anthropic", "gemini", "openrouter", "mine"):
        monkeypatch.setenv(f"{name.upper()}_API_KEY", f" {name}\r\n")


def where(name, **options):
    endpoint = resolve(name, ModelOptions(**options))
    return endpoint.url, endpoint.names[0], endpoint.key


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("OpenAI/x", {}, (OPENAI, "x", "openai")),
        ("anthropic/x", {}, (ANTHROPIC, "x", "anthropic")),
        ("gemini/x", {}, (GEMINI, "x", "gemini")),
        ("openrouter/anthropic/x", {}, (ROUTER, "anthropic/x", "openrouter")),
        ("openrouter/auto", {}, (ROUTER, "openrouter/auto", "openrouter")),
        ("ollama/x:1b", {}, ("http://localhost:11434/v1", "x:1b", None)),
        ("a/b", {"base_url": OWN + "/"}, (OWN, "a/b", "openai")),
        ("x", {"base_url": OWN + "/chat/completions", "api_key_env": "MINE_API_KEY"}, (OWN, "x", "mine")),
        ("anthropic/x", {"base_url": "http://localhost:8000"}, (OWN, "x", "anthropic")),
        ("x", {"base_url": OWN, "task_url": GEMINI}, (OWN, "x", "openai")),
        ("x", {"task_url": GEMINI + "/"}, (GEMINI, "x", "gemini")),
        ("x", {"task_url": "https://api.anthropic.com"}, (ANTHROPIC, "x", "anthropic")),
        ("anthropic/x", {"task_url": ROUTER, "api_key_env": "MINE_API_KEY"}, (ROUTER, "anthropic/x", "openrouter")),
    ],
)
def test_where_a_name_leads(keys, name, options, expected):
    assert where(name, **options) == expected


@pytest.mark.parametrize("name", ["x", "openai/x", "anthropic/x"])
@pytest.mark.parametrize(
    "url",
    [
        OWN,
        "http://api.openai.com/v1",
        "https://api.openai.com.example/v1",
        "https://api.openai.co",
        "https://api.openai.com:444/v1",
        "https://api.openai.com/v1/files",
        "https://proxy.example/https://api.openai.com/v1",
    ],
)
def test_a_url_from_a_task_gets_no_key(keys, monkeypatch, name, url):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1/v1")
    assert where(name, task_url=url, api_key_env="MINE_API_KEY")[2] is None


def test_a_task_cannot_send_one_providers_key_to_another(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openai")
    with pytest.raises(ModelError, match=r"Set GEMINI_API_KEY.*--base-url"):
        where("x", task_url=GEMINI)
    assert where("x", base_url=GEMINI) == (GEMINI, "x", "openai")


def test_urls_from_the_environment(keys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", OWN)
    monkeypatch.setenv("OLLAMA_HOST", "gpu")
    assert where("x") == where("openai/x") == where("x", task_url=OPENAI) == (OWN, "x", "openai")
    assert where("x", task_url=OWN) == (OWN, "x", "openai")
    assert where("gemini/x")[0] == GEMINI
    assert where("ollama/x") == ("http://gpu:11434/v1", "x", None)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("antropic/x", "mean anthropic/x"),
        ("google/x", "mean gemini/x"),
        ("gpt-5", "mean openai/gpt-5"),
        ("mutat", "mean mutate"),
        ("openai/", "incomplete"),
        ("openai/x", "Set OPENAI_API_KEY"),
        ("command:", "no program"),
        ("command:no-such-program-here", "no program"),
        ("command:cat 'a", "quotes"),
        ("command:cat | cat", "without a shell"),
    ],
)
def test_names_that_lead_nowhere(name, advice):
    with pytest.raises(ModelError, match=advice) as caught:
        connect(name, ModelOptions())
    assert caught.value.kind == "config"


def made_of(pieces):
    return st.lists(st.sampled_from(pieces.split("|")), max_size=7).map("".join)


URLS = made_of("localhost|api.openai.com|/|v1|:|80|[|]|::1|@|?|#|%|é|\u2100| |\t|.|\\\\").map("https://".__add__)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(made_of("openai|ollama|openrouter|/|x|:| |é"), st.sampled_from(["base_url", "task_url"]), URLS)
def test_any_name_and_url_resolve_or_are_refused(name, option, url):
    try:
        endpoint = resolve(name, msgspec.convert({option: url}, ModelOptions))
    except (ModelError, msgspec.ValidationError):
        return
    assert endpoint.route("/x").startswith("https://")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.tuples(*[st.sampled_from(["1", "-1", "2030", "9" * 400, "x", ""])] * 4), st.sampled_from(["", "GMT", "+9999"])
)
def test_any_date_to_retry_after_is_a_wait_or_none(numbers, zone):
    date = "Mon, {} Jan {} {}:{}:00 ".format(*numbers) + zone
    wait = read_failure(429, {"retry-after": date}, None, "slow").wait
    assert wait is None or 0 <= wait < float("inf")


def test_key_status_and_provider_of(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "x")
    assert [name for name, present in key_status().items() if present] == ["GEMINI_API_KEY"]
    assert [provider_of(name) for name in ("Gemini/x", "gemini", "meta/x")] == ["gemini", None, None]


@pytest.mark.parametrize(
    "options",
    [
        {"weight": -1},
        {"temperature": float("nan")},
        {"timeout": float("inf")},
        {"max_tokens": 0},
        {"base_url": "localhost:8000"},
        {"base_url": "http://me:hunter2@localhost"},
        {"task_url": "http://localhost?key=hunter2"},
        {"api_key_env": "sk-hunter2"},
        {"extra": {"max_tokens": 9}},
    ],
)
def test_bad_options_are_named_and_secrets_are_not(options):
    with pytest.raises(msgspec.ValidationError, match=next(iter(options))) as caught:
        msgspec.convert(options, ModelOptions)
    assert "hunter2" not in str(caught.value)


def test_the_interface_loads_nothing_heavy():
    code = (
        "import sys, evolog.engine.models.providers, evolog.engine.generators.mutate\n"
        "assert not {'aiohttp', 'genai_prices', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unknown_price_is_not_zero(keys):
    for name, url in [("openai/nonesuch", None), ("openai/gpt-4o", OWN), ("ollama/x", None), ("command:cat", None)]:
        terms = connect(name, ModelOptions(base_url=url)).terms
        assert (terms.input_price, terms.output_price) == (None, None)


def test_redact_removes_keys(monkeypatch):
    monkeypatch.setenv("MY_SERVICE_TOKEN", '"opensesame-please"')  # as `docker --env-file` leaves it
    body = "aB3dE6gH9" * 8
    monkeypatch.setenv("MY_KEY", "0b7e51c9d2a4")
    monkeypatch.setenv("SECRET_KEY", "plain-words-here")
    for key in (
        "opensesame-please",
        "0b7e51c9d2a4",
        "plain-words-here",
        f"sk-proj-{body}",
        f"AIza{body[:35]}",
        f"hf_{body[:34]}",
        f"gsk_{body}",
    ):
        assert redact(f'api_key: "{key}"\n') == 'api_key: "[redacted]"\n'
    assert body not in redact(f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----")


def test_redact_spares_ordinary_text(monkeypatch):
    variables = {"OPENAI_API_KEY": "EMPTY", "SSH_KEY": "/data/set12", "MAX_TOKEN": "10000000", "MONKEY": "capuchin22"}
    variables |= {"PARTITION_KEY": "customer_number", "S3_KEY": "runs/2027/part1.csv", "EOS_TOKEN": "<|endoftext|>"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    text = f"{variables} sk-learn-is-not-a-key-in-2024 task-0123456789abcdef0123456789 api_key = get_key()"
    assert redact(text) == text

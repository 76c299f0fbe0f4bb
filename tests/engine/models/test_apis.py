"""The three APIs, against the official SDKs' own types and a provider that keeps a bill."""

import json
import typing
from collections import abc
from dataclasses import replace
from random import Random
from types import UnionType

import pytest
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParams
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParams
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParams
from pydantic import TypeAdapter
from typing_extensions import get_type_hints, is_typeddict

from evolog.engine.models.endpoints import Endpoint
from evolog.engine.models.model import ModelOptions, Request
from evolog.engine.models.providers import connect
from evolog.engine.models.readers import READERS
from evolog.engine.models.repetition import only_repeats
from support.billing import EVENTS, Generation, api_of, encoded, price_of, streamed
from support.model_server import Response, completion, failure, stream

REQUESTS = {"chat": CompletionCreateParams, "responses": ResponseCreateParams, "messages": MessageCreateParams}
STREAMS = {"chat": ChatCompletionChunk, "responses": ResponseStreamEvent, "messages": RawMessageStreamEvent}
NAMES = {"chat": "openai/gpt-6.2-sol", "responses": "openai/gpt-6.2-sol", "messages": "anthropic/claude-sonnet-5-6"}
ROUTES = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
MARKED = Request("system text", "shared part. own part", 5000, cache_marks=(11, 24))
every_api = pytest.mark.parametrize("api", EVENTS)


def fits(value, kind):
    """Strictly: a field that the type does not have is a misfit."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, abc.Iterable):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    if is_typeddict(kind):
        hints, marked = get_type_hints(kind), get_type_hints(kind, include_extras=True)
        required = {name for name, hint in marked.items() if typing.get_origin(hint) is typing.Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(fits(each, hints[name]) for name, each in value.items())
        )
    return type(value) is kind


@pytest.fixture
def official(monkeypatch):
    """The loopback server stands at the provider's own URL."""
    monkeypatch.setattr(Endpoint, "official", True)


@every_api
@pytest.mark.parametrize("effort", [None, "none", "minimal", "high"])
async def test_requests_have_the_sdks_types(call, server, official, api, effort):
    for request in (MARKED, Request("", "hello"), replace(MARKED, cache_marks=(24,))):
        await call("hi", name=NAMES[api], api=api, request=request, reasoning_effort=effort, service_tier="flex")
        sent = server.requests[-1]
        assert (api_of(sent), sent.system, sent.user) == (api, request.system, request.user)
        assert fits(sent.body, REQUESTS[api]), sent.body
        assert not fits(sent.body | {"max_output": 1}, REQUESTS[api])
        marks = json.dumps(sent.body).count("cache_control" if api == "messages" else "prompt_cache_breakpoint")
        assert marks == len(request.cache_marks)
        assert sent.body.get("service_tier") == (None if api == "messages" else "flex")


@every_api
def test_the_scripted_streams_have_the_sdks_types(api):
    adapter = TypeAdapter(STREAMS[api])
    for ending in ("stop", "length", "refusal"):
        for event in EVENTS[api](Generation("hi", ending=ending)):
            adapter.validate_python(event)


@every_api
@pytest.mark.parametrize("ending", ["stop", "length", "refusal"])
@pytest.mark.parametrize("own_prices", [{}, {"input_price": 2, "output_price": 10}])
async def test_a_reply_is_read_and_priced_as_billed(call, official, api, ending, own_prices):
    made = Generation("é" * 100, 9000, 700, cache_read=4000, cache_write=3000, ending=ending, dear=True)
    reply = await call(streamed(EVENTS[api](made)), name=NAMES[api], api=api, **own_prices)
    assert (reply.text, reply.finish, reply.input_tokens, reply.output_tokens) == (made.text, ending, 9000, 700)
    assert (reply.cached_tokens, reply.cache_write_tokens) == (4000, 3000)
    assert reply.cost == pytest.approx(price_of(made, api))


@every_api
def test_a_stream_reads_the_same_in_any_pieces_and_no_part_of_it_passes_for_the_whole(api):
    made, rng = Generation("é\n" * 50), Random(0)
    body = b"\xef\xbb\xbf: ping\n\n" + b"".join(map(encoded, EVENTS[api](made))).replace(b"\n\n", b"\r\n\r\n")
    for end in (len(body), *rng.sample(range(len(body)), 100)):
        reader, at = READERS[ROUTES[api]](), 0
        while at < end:
            reader.feed(body[at : (at := min(end, at + rng.randint(1, 90)))])
        reader.close()
        assert made.text.startswith(reader.text)
        assert (reader.finish, reader.text) == ("stop", made.text) or (reader.finish is None and end < len(body))
        assert reader.usage.output == 20 or (reader.usage.output is None and end < len(body))


@every_api
async def test_an_interrupted_reply_is_lost_at_its_stated_cost(call, official, api):
    made = Generation("half", ending="interrupted")
    error = await call(streamed(EVENTS[api](made)), name=NAMES[api], api=api)
    assert (error.kind, error.maybe_billed, "interrupted" in str(error)) == ("retry", True, True)
    assert error.partial.cost == pytest.approx(price_of(made, api))


@every_api
@pytest.mark.parametrize("error", [{"type": "overloaded_error"}, {"code": 429}, {"code": "rate_limit_exceeded"}])
async def test_an_error_in_a_stream_is_billed_only_once_the_model_has_begun(call, official, api, error):
    events = EVENTS[api](Generation("text"))
    for before, billed in [(events[: api == "messages"], False), (events[:2], True)]:
        failed = await call(stream(*before, {"type": "error", "error": error}), name=NAMES[api], api=api)
        assert (failed.kind, failed.maybe_billed) == ("retry", billed)
        assert not billed or failed.partial.cost is None


@pytest.mark.parametrize(("category", "output", "billed"), [("cyber", 0, False), ("cyber", 3, True), ("bio", 0, True)])
async def test_what_anthropic_bills_of_a_refusal(call, official, category, output, billed):
    usage, details = {"input_tokens": 9, "output_tokens": output}, {"category": category}
    body = {"content": [], "stop_reason": "refusal", "stop_details": details, "usage": usage}
    reply = await call(Response(200, body), name=NAMES["messages"])
    assert (reply.finish, reply.text, reply.cost > 0) == ("refusal", category, billed)


async def test_the_responses_api_is_chosen_where_a_model_needs_it(call, server, monkeypatch):
    said = "This model is only supported in v1/responses and not in v1/chat/completions."
    assert (await call(failure(404, said), "hi", name="openai/new")).text == "hi"
    await call("hi", name="deepseek-v4-pro")
    monkeypatch.setattr(Endpoint, "official", True)
    await call("hi", name="openai/gpt-5.5-pro")
    assert list(map(api_of, server.requests)) == ["chat", "responses", "chat", "responses"]
    assert server.requests[-1].body["store"] is False


async def test_a_response_that_fills_its_limit_is_cut_off_whatever_its_status(call):
    for limit, finish in [(20, "length"), (21, "stop")]:
        reply = await call(streamed(EVENTS["responses"](Generation("half"))), api="responses", max_tokens=limit)
        assert reply.finish == finish


async def test_openai_neither_writes_the_cache_nor_picks_a_dearer_tier_unasked(call, server, official):
    await call("hi", name=NAMES["chat"], max_tokens=7)
    sent = server.requests[0].body
    assert (sent["prompt_cache_options"], sent["service_tier"]) == ({"mode": "explicit"}, "default")
    assert sent["max_completion_tokens"] == 7


async def test_cache_marks_go_only_where_they_are_understood(call, server):
    for name in ("m", "openai/gpt-5.5", "ollama/m", "gemini/m", "openrouter/qwen/m"):
        await call("hi", name=name, request=MARKED)
        assert "cache" not in json.dumps(server.requests[-1].body)
    await call("hi", name="openrouter/anthropic/m", request=Request("a", "\nb\n", cache_marks=(2, 3)))
    part = {"type": "text", "text": "\nb\n", "cache_control": {"type": "ephemeral"}}
    assert server.requests[-1].body["messages"][1]["content"] == [part]
    await call(failure(400, "Unknown parameter: 'prompt_cache_options'."), "hi", name=NAMES["chat"], request=MARKED)
    assert "cache" not in json.dumps(server.requests[-1].body)


@every_api
async def test_a_model_that_must_think_gets_the_least_effort(call, server, api):
    said = '"thinking.type.disabled" is not supported. Use "thinking.type.adaptive" and "output_config.effort".'
    said = said if api == "messages" else "Unsupported value: 'reasoning_effort' does not support 'none'."
    reply = await call(failure(400, said), "hi", name=NAMES[api], api=api, reasoning_effort="none")
    first, second = (json.dumps(request.body) for request in server.requests)
    assert ('"disabled"' if api == "messages" else '"none"') in first
    assert '"low"' in second and "budget_tokens" not in second and "low is sent" in reply.notes[0]


@pytest.mark.parametrize(
    "first",
    [
        failure(400, "Your organization must be verified to stream this model."),
        failure(422, "stream_options: extra inputs are not permitted"),
        stream({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}),
    ],
)
async def test_a_server_that_will_not_stream_or_count_a_stream_gets_plain_requests(server, first):
    server.respond = lambda request: first if request.body.get("stream") else completion("a")
    model = connect("m", ModelOptions(base_url=server.url, input_price=1, output_price=1))
    await model.complete(MARKED)
    assert (await model.complete(MARKED)).cost == pytest.approx(15e-6)
    await model.aclose()


@every_api
async def test_tokens_are_told_as_they_come_and_a_loop_is_cut_off(call, api):
    heard, piece = (
        [],
        encoded(
            EVENTS[api](Generation("It is better, so I will try it again. "))[
                -2 - (api != "responses") - (api == "messages")
            ]
        ),
    )
    endless = Response(200, iter(lambda: piece, None))
    reply = await call(endless, name=NAMES[api], api=api, request=Request("", "go", on_tokens=heard.append))
    assert (reply.finish, reply.output_tokens) == ("repetition", None)
    assert heard == sorted(heard) and heard[-1] == len(reply.text) // 4


@pytest.mark.parametrize(
    ("text", "prompt", "expected"),
    [
        ("So. " + "I must check that again. " * 130, "", True),
        ("".join(f"{n}. Use a faster loop.\n" for n in range(200)), "", True),
        ("```\n" + "".join(f"a{n} = {n * n}\n" for n in range(300)) * 9, "", True),
        ("```\n" + "[0, 0, 0, 0, 0, 0, 0, 0],\n" * 200, "", False),
        ("```\n" + "0, " * 9000, "0, " * 9000, False),
        ("".join(f"For n = {n} the gap is 0.\n" for n in range(2000)), "", False),
    ],
    ids=["prose", "list", "long passage", "table", "copied table", "working"],
)
def test_what_counts_as_repetition(text, prompt, expected):
    assert only_repeats(text, prompt) == expected


def test_tool_calls_are_read_as_text():
    pieces = [{"name": "run", "arguments": '{"a"'}, {"arguments": ": 1}"}]
    streams = {
        "chat": [{"choices": [{"delta": {"tool_calls": [{"function": piece}]}}]} for piece in pieces],
        "responses": [{"type": "response.output_item.done", "item": {"name": "run", "arguments": '{"a": 1}'}}],
        "messages": [{"content_block": {"name": "run"}}, {"delta": {"partial_json": '{"a": 1}'}}],
    }
    for api, events in streams.items():
        reader = READERS[ROUTES[api]]()
        reader.feed(b"".join(map(encoded, events)))
        assert (reader.tool_calls, reader.text, reader.begun) == ('run {"a": 1}', "", True)

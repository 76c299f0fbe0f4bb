import asyncio
import gzip
import json
import ssl
import threading
import time
from email.utils import formatdate

import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.models import remote
from evolog.engine.models.model import ModelError, ModelOptions, Reply, Request
from evolog.engine.models.providers import connect
from evolog.engine.models.texts import split_thoughts
from support.model_server import HANG_UP, ModelServer, Response, completion, failure, stream

ASK = Request("be brief", "hello")


@pytest.mark.parametrize("slash", ["", "/"])
async def test_only_what_was_set_is_sent(call, server, slash):
    assert await call(completion("hi"), base_url=server.url + slash) == Reply("hi", "stop", "", 10, 5, None)
    (sent,) = server.requests
    assert (sent.path, sent.system, sent.user) == ("/v1/chat/completions", "be brief", "hello")
    assert sent.body.keys() == {"model", "messages", "stream", "stream_options"}
    assert "authorization" not in sent.headers


async def test_options_prices_and_the_lower_limit(call, server):
    options = {"temperature": 0, "reasoning_effort": "low", "max_tokens": 99, "extra": {"seed": 1, "stream": None}}
    reply = await call(completion("hi"), request=Request("", "\ud800", 50), input_price=2, output_price=4, **options)
    assert reply.cost == pytest.approx(40e-6)
    messages = [{"role": "user", "content": "?"}]
    expected = {"model": "m", "messages": messages, "temperature": 0, "reasoning_effort": "low", "max_tokens": 50}
    assert server.requests[0].body == expected | {"seed": 1}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (completion(None, "length", reasoning="hm"), Reply("", "length", "hm", 10, 5)),
        (completion("a", reasoning_content="hm", usage=None), Reply("a", "stop", "hm")),
        (completion("a", usage=(0, 0)), Reply("a")),
        (completion("a", usage={"prompt_tokens": "9", "completion_tokens": -1}), Reply("a")),
        (completion(None, refusal="no"), Reply("no", "refusal", "", 10, 5)),
        (completion("", "content_filter"), Reply("", "refusal", "", 10, 5)),
        (completion("<think>hm</think>\na\0\ud800é"), Reply("a?é", "stop", "hm", 10, 5)),
        (completion([{"type": "thinking"}, {"type": "text", "text": "a"}]), Reply("a", "stop", "", 10, 5)),
        (
            completion("a", usage={"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 30, "cost": 3}),
            Reply("a", "stop", "", 9, 21),
        ),
        (
            stream(
                {"choices": [{"delta": {"content": "a"}}]},
                {"choices": [{"delta": {"content": "b"}, "finish_reason": "stop"}]},
                {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}},
            ),
            Reply("ab", "stop", "", 3, 2),
        ),
    ],
)
async def test_replies(call, answer, expected):
    assert await call(answer) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hm\n</think>\n  a", ("  a", "hm")),
        ("<think>still going", ("", "still going")),
        ('x = "<think>a</think>"\n', ('x = "<think>a</think>"\n', "")),
        ("```\n</think>\n```", ("```\n</think>\n```", "")),
    ],
)
def test_thoughts(text, expected):
    assert split_thoughts(text) == expected


async def test_openrouter_states_the_cost(call, server):
    usage = {"prompt_tokens": 1, "cost": 0.5, "cost_details": {"upstream_inference_cost": 2}}
    assert (await call(completion("a", usage=usage), name="openrouter/a/b", reasoning_effort="low")).cost == 0.5
    assert (await call(completion("a", usage=usage | {"is_byok": True}), name="openrouter/a/b")).cost == 2.5
    assert server.requests[0].body["reasoning"] == {"effort": "low"}


QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    ("answer", "kind", "wait"),
    [
        (failure(429, "slow", {"retry-after-ms": "1500", "Retry-After": "9"}), "retry", 1.5),
        (failure(429, "slow", {"Retry-After": "0.5"}, code="slow_down"), "retry", 0.5),
        (failure(429, "slow", {"Retry-After": formatdate(1, usegmt=True)}), "retry", 0),
        (failure(429, "slow", {"Retry-After": "nan"}), "retry", None),
        (Response(429, [{"error": {"code": 429, "message": QUOTA, "details": [{"retryDelay": "38s"}]}}]), "retry", 38),
        (failure(429, QUOTA, type="insufficient_quota"), "billing", None),
        (failure(429, "no", code="project_spend_limit_exceeded"), "billing", None),
        (failure(429, "no", code="organization_usage_limit_exceeded"), "billing", None),
        (failure(429, "no", details={"error_code": "enforced_spend_limit_reached"}), "billing", None),
        (failure(400, "Your credit balance is too low to access the API."), "billing", None),
        (failure(400, "You have reached your specified API usage limits."), "billing", None),
        (failure(402, "credits"), "billing", None),
        (failure(402, "in flight", {"Retry-After": "3"}), "retry", 3),
        (failure(400, "odd", {"x-should-retry": "true"}), "retry", None),
        (failure(500, "odd", {"x-should-retry": "false"}), "config", None),
        (failure(529, "busy", type="overloaded_error"), "retry", None),
        (failure(408, "late"), "retry", None),
        (Response(503, {"error": "queue is full"}), "retry", None),
        (Response(502, "<html><b>Bad gateway</b></html>"), "retry", None),
        (failure(200, "model is down", code=502), "retry", None),
        (failure(200, "credits", code=402), "billing", None),
        (completion("half", "error"), "retry", None),
        (Response(200, {"choices": []}), "retry", None),
        (Response(200, '{"choices": [{"mess'), "retry", None),
        (stream({"choices": [{"delta": {"content": "a"}}]}), "retry", None),
        (stream({"error": {"type": "overloaded_error"}}), "retry", None),
        (HANG_UP, "retry", None),
        (Response(200, "<html>Welcome</html>"), "config", None),
        (Response(404, {"detail": "Not Found"}), "config", None),
        (failure(401, "who?"), "config", None),
        (failure(403, "Your input was flagged"), "refused", None),
        (failure(400, "no", code="content_filter"), "refused", None),
    ],
)
async def test_errors(call, server, answer, kind, wait):
    error = await call(answer)
    assert (error.kind, error.wait) == (kind, wait)
    assert f"{server.url}/chat/completions" in str(error)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "answer",
    [
        Response(400, {"object": "error", "message": "This model's maximum context length is 4096 tokens."}),
        failure(400, "too big", type="exceed_context_size_error", n_prompt_tokens=5000, n_ctx=4096),
        failure(400, "prompt is too long: 5000 tokens > 4096 maximum"),
        failure(400, "input length and `max_tokens` exceed context limit: 4000 + 100 > 4096, decrease"),
        failure(400, "The input token count (5000) exceeds the maximum number of tokens allowed (4096)."),
        failure(429, "Request too large for m on tokens per min (TPM): Limit 4096, Requested 5000."),
    ],
)
async def test_a_prompt_that_is_too_long(call, answer):
    error = await call(answer)
    assert (error.kind, error.context) == ("too_long", 4096)


async def test_a_prompt_cut_short_in_silence(call):
    request, answer = Request("", "x" * 40_000), completion("a", usage=(4096, 1))
    error = await call(answer, name="ollama/m", request=request)
    assert (error.kind, error.context) == ("too_long", 4096)
    for counted, context in [(2050, 4096), (5002, 10_000)]:
        assert (await call(completion("a", usage=(counted, 1)), name="ollama/m", request=request)).context == context
    assert "cutting prompts" in (await call(answer, request=request)).notes[0]
    assert (await call(answer, name="ollama/m", request=Request("", "x" * 14_000))).notes == ()


async def test_refused_fields_are_renegotiated_once_for_all_calls(server):
    def respond(request):
        body = request.body
        if body["model"] != "openai/oss":
            return failure(404, "no such model")
        if "max_tokens" in body:
            return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in body:
            return failure(400, "Only 1.", code="unsupported_value", param="temperature")
        if body["max_completion_tokens"] > 4096:
            return failure(400, "max_tokens is too large. This model supports at most 4096 completion tokens.")
        return failure(400, "System role not supported") if request.system else request.user

    server.respond = respond
    model = connect("openai/oss", ModelOptions(base_url=server.url, temperature=0.7, max_tokens=9000))
    replies = await asyncio.gather(*(model.complete(ASK) for _ in range(4)))
    assert {reply.text for reply in replies} == {"be brief\n\nhello"}
    assert len([note for reply in replies for note in reply.notes]) == 2
    server.requests.clear()
    await model.complete(ASK)
    assert len(server.requests) == 1
    await model.aclose()


@pytest.mark.parametrize(
    ("said", "limits"),
    [
        (["maximum context length is 8192 tokens"], [8124]),
        (["maximum context length is 8192 tokens"] * 2, [8124, 4096]),
        (["max_tokens=16000 cannot be greater than max_model_len=8192."], [8124]),
        (["max_tokens=16000 cannot be greater than max_model_len=max_total_tokens=8192."], [8124]),
        (["max_tokens: 16000 > 6000, which is the maximum allowed"], [6000]),
        (["max_tokens is too large."] * 2, [8192, 4096]),
    ],
)
async def test_a_reply_limit_that_is_too_high_is_lowered(call, server, said, limits):
    assert (await call(*(failure(400, each) for each in said), "hi", max_tokens=16000)).text == "hi"
    assert [request.limit for request in server.requests[1:]] == limits


async def test_a_key_is_sent_but_never_repeated_or_redirected(call, server, monkeypatch):
    monkeypatch.setenv("MINE", "open-sesame-123")
    error = await call(failure(401, "bad key \x1b[2J open-sesame-123"), api_key_env="MINE")
    assert server.requests[0].headers["authorization"] == "Bearer open-sesame-123"
    assert "sesame" not in repr(error) and "\x1b" not in str(error) and "key in MINE" in str(error)
    assert (await call("it is open-sesame-123", api_key_env="MINE")).text == "it is [redacted]"
    with ModelServer(lambda _: "hi") as elsewhere:
        error = await call(Response(307, "", {"Location": elsewhere.url}), api_key_env="MINE")
    assert error.kind == "config" and not elsewhere.requests


async def test_anthropic(call, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    usage = {"input_tokens": 1, "cache_read_input_tokens": 2, "cache_creation_input_tokens": 4, "output_tokens": 1}
    blocks = [{"type": "redacted_thinking", "data": "x"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    whole = Response(200, {"content": blocks, "stop_reason": "end_turn", "usage": usage})
    assert await call(whole, name="anthropic/m") == Reply("ab", "stop", "", 7, 1, cached_tokens=2, cache_write_tokens=4)
    sent = server.requests[0]
    assert (sent.path, sent.system, sent.body["max_tokens"]) == ("/v1/messages", "be brief", 128_000)
    assert (sent.headers["x-api-key"], sent.headers["anthropic-version"]) == ("k", "2023-06-01")
    events = [
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "hm"}},
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 9}},
    ]
    assert await call(stream(*events), name="anthropic/m") == Reply(
        "", "length", "hm", 7, 9, cached_tokens=2, cache_write_tokens=4
    )
    broken = await call(stream(*events[:2]), name="anthropic/m")
    assert (broken.kind, broken.maybe_billed) == ("retry", True)


async def test_an_older_anthropic_model_gets_a_thinking_budget(call, server):
    await call(failure(400, "adaptive thinking is not supported"), "hi", name="anthropic/m", reasoning_effort="low")
    first, second = (request.body for request in server.requests)
    assert (first["thinking"], first["output_config"]) == ({"type": "adaptive"}, {"effort": "low"})
    assert second["thinking"] == {"type": "enabled", "budget_tokens": 2048} and "output_config" not in second


async def test_keep_alives_do_not_extend_the_deadline(call):
    pings = (time.sleep(0.02) or b": ping\n\n" for _ in range(10**6))
    error = await call(Response(200, pings), timeout=0.2)
    assert (error.kind, error.maybe_billed) == ("retry", True) and "model.timeout" in str(error)


async def test_an_endless_reply_is_cut_off(call, monkeypatch):
    monkeypatch.setattr(remote, "MAX_REPLY_SIZE", 2**20)
    assert "more than 1 MiB" in str(await call(Response(200, iter(lambda: b"x" * 2**16, None))))


async def test_a_server_that_is_down_costs_nothing(call):
    closed = ModelServer(None)
    closed.socket.shutdown(2)  # still bound, so that no one else can take the port
    error = await call("hi", base_url=closed.url)
    closed.server_close()
    assert (error.kind, error.maybe_billed) == ("retry", False)


async def test_a_packed_answer_is_unpacked_within_the_limit(call):
    body = json.dumps(completion("hi").body).encode()
    assert (await call(Response(200, gzip.compress(body), {"Content-Encoding": "gzip"}))).text == "hi"
    bomb = Response(200, gzip.compress(b"x" * 2**25, 1), {"Content-Encoding": "gzip"})
    assert "more than 16 MiB" in str(await call(bomb))


async def test_a_proxy_is_used_but_not_for_this_machine(call, server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1").replace("//", "//me:pw@"))
    await call("hi", base_url="http://models.invalid/v1")
    await call("hi")
    proxied, direct = server.requests
    assert (proxied.path, direct.path) == ("http://models.invalid/v1/chat/completions", "/v1/chat/completions")
    assert "proxy-authorization" in proxied.headers.keys() - direct.headers.keys()
    monkeypatch.setenv("http_proxy", "socks5://me:pw@localhost:1")
    error = await call("hi", base_url="http://models.invalid/v1")
    assert (error.kind, "pw" in str(error)) == ("config", False)


async def test_a_certificate_is_checked(call, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure = ModelServer(lambda _: "hi")
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure:
        error = await call("hi", base_url=secure.url.replace("http", "https"))
        assert (error.kind, error.maybe_billed, "SSL_CERT_FILE" in str(error)) == ("config", False, True)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await call("hi", base_url=secure.url.replace("http", "https"))).text == "hi"


async def test_many_calls_in_flight_reuse_their_connections():
    everyone = threading.Barrier(110, timeout=60)
    with ModelServer(lambda _: str(everyone.wait())) as server:
        model = connect("m", ModelOptions(base_url=server.url))
        for _ in range(2):
            replies = await asyncio.gather(*(model.complete(ASK) for _ in range(110)))
            assert len({reply.text for reply in replies}) == 110
        await model.aclose()
    assert len(server.connections) < 220


KEYS = "choices message content usage error code type text delta finish_reason prompt_tokens stop_reason"
BODIES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "text", "error"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(BODIES, st.sampled_from([200, 400]), st.sampled_from(["m", "anthropic/m"]), st.booleans())
def test_any_body_gives_a_reply_or_a_model_error(shared_server, body, status, name, streamed):
    async def once():
        model = connect(name, ModelOptions(base_url=shared_server.url))
        try:
            assert isinstance((await model.complete(ASK)).text, str)
        except ModelError as error:
            assert shared_server.url in str(error)
        await model.aclose()

    shared_server.respond = lambda _: stream(body) if streamed else Response(status, json.dumps(body))
    asyncio.run(once())

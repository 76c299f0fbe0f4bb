"""Passing an agent's request on to the provider, with the key, the run's model and the engine's token limit."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from ...models.apis import APIS, LIMIT_FIELDS
from ...models.endpoints import ANTHROPIC, OPENAI, OPENROUTER, resolve
from ...models.failures import NO_ROUTE_ADVICE, Failure, read_failure
from ...models.model import ModelError, ModelOptions, Reply, Request, Terms
from ...models.prices import Prices, tier_for
from ...models.readers import READERS, Reader
from ...models.secrets import REDACTED
from ...models.texts import clean, one_line
from ...models.transport import Transport
from ...models.wire import count_at, decode, dig, list_at, text_at
from .gateway import MAX_BODY, Response

ROUTES = {api.route: name for name, api in APIS.items()}
# Any other field might bill more than the prompt and one reply, or reach beyond the model.
_FIELDS = {
    *("messages", "input", "system", "instructions", "tools", "tool_choice", "parallel_tool_calls", "stream", "stop"),
    *("stop_sequences", "temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty", "include"),
    *("thinking", "reasoning", "reasoning_effort", "output_config", "response_format", "text", "verbosity"),
    *("cache_control", "prompt_cache_key", "prompt_cache_options", "context_management"),
}
# The agent runs these itself. The provider would run any other, such as a web search.
_OWN_TOOL = re.compile(r"|function|custom|namespace|local_shell|apply_patch|(bash|text_editor)_\d+")
_ATTACHMENTS = ("image", "image_url", "input_image", "document", "file", "input_file")
_PLACES = ("image_url", "image_url.url", "file_url", "file_id", "file.file_id", "source.url", "source.file_id")


class Provider:
    """One model's server."""

    def __init__(self, name: str, options: ModelOptions) -> None:
        self.endpoint, self.options = resolve(name, options), options
        self.prices = Prices(self.endpoint, options)
        self._transports: dict[tuple[str, str], Transport] = {}

    @property
    def usual_api(self) -> str:
        usual = {ANTHROPIC: "messages", OPENAI: "responses" if self.endpoint.official else "chat"}
        return self.options.api or usual.get(self.endpoint.provider, "chat")

    def transport(self, route: str, betas: str) -> Transport:
        if (route, betas) not in self._transports:
            headers = APIS[ROUTES[route]](self.endpoint, self.options).headers
            if self.endpoint.key and self.endpoint.provider is not ANTHROPIC:
                headers["Authorization"] = f"Bearer {self.endpoint.key}"
            self._transports[route, betas] = Transport(headers | ({"anthropic-beta": betas} if betas else {}))
        return self._transports[route, betas]

    async def aclose(self) -> None:
        await asyncio.gather(*(transport.aclose() for transport in self._transports.values()))


class Relay:
    """One request of an agent's, as a `Model`, so that it is retried, billed and recorded like any other call.

    Raises `ValueError` if the request cannot be passed on.
    """

    def __init__(self, provider: Provider, route: str, headers: Mapping[str, str], body: dict[str, Any]) -> None:
        self._provider, self._route = provider, route
        self._betas = ",".join(re.findall(r"[a-z0-9-]+", headers.get("anthropic-beta", "")))
        self.max_tokens = min(filter(None, (count_at(body, field) for field in LIMIT_FIELDS)), default=None)
        self._body = {field: value for field, value in body.items() if field in _FIELDS}
        _keep_local(self._body)
        self.response = Response.error(400, "The run is ending.")
        self.reply: Reply | None = None
        self.error = ""
        self.may_pass = False
        """It failed in a way that the next call need not."""
        self.wanted = True

    @property
    def terms(self) -> Terms:
        return self._provider.prices.terms

    def transcript(self) -> tuple[str, list[str]]:
        """All that precedes the conversation, and each of its messages. The log stores each text once."""
        field = "input" if self._route == "/responses" else "messages"
        rest = {name: value for name, value in self._body.items() if name not in (field, "prompt_cache_key")}
        messages = list_at(self._body, field) or [self._body.get(field)]
        return msgspec.json.encode(rest).decode(), [msgspec.json.encode(each).decode() + "\n" for each in messages]

    async def aclose(self) -> None:
        """The connections are the provider's."""

    async def complete(self, request: Request) -> Reply:
        if not self.wanted:
            raise ModelError("refused", "The agent ended while its call waited.")
        timeout = self._provider.options.timeout
        try:
            try:
                async with asyncio.timeout(timeout):
                    self.reply = await self._send(request)
            except TimeoutError:
                raise ModelError("retry", f"No whole reply within {timeout:g} s.", maybe_billed=True) from None
        except ModelError as error:
            self.error, self.may_pass = str(error), error.kind == "retry"
            self.response = Response.error(502 if self.may_pass else 400, self.error)
            raise
        self.may_pass = False
        return self.reply

    async def _send(self, request: Request) -> Reply:
        endpoint, data = self._provider.endpoint, bytearray()
        reader = READERS[self._route](states_cost=endpoint.provider is OPENROUTER)
        transport = self._provider.transport(self._route, self._betas)
        async with transport.post(endpoint.route(self._route), self._final_body(request)) as answer:
            async for piece in answer.pieces:
                reader.feed(piece)
                data += piece
                request.on_tokens(reader.tokens)
                if len(data) > MAX_BODY:
                    raise ModelError("refused", f"The reply is larger than {MAX_BODY >> 20} MB.", maybe_billed=True)
        reader.close()
        if answer.status >= 300 or reader.error:
            error = reader.error or decode(reader.body)
            raise self._error(read_failure(answer.status, answer.headers, error, reader.body), reader)
        if reader.finish is None:
            raise ModelError("retry", "The reply broke off.", maybe_billed=True, partial=self._reply(reader))
        if endpoint.key and len(endpoint.key) >= 16:  # a shorter one is a placeholder, which code may contain
            data = data.replace(endpoint.key.encode(), REDACTED.encode())
        self.response = Response(200, bytes(data), "text/event-stream" if reader.streamed else "application/json")
        return self._reply(reader)

    def _final_body(self, request: Request) -> dict[str, Any]:
        endpoint, options, limit = self._provider.endpoint, self._provider.options, request.max_tokens
        body = {**self._body, "model": endpoint.names[0]}
        if self._route == "/messages":
            body["max_tokens"] = limit
            if limit and (count_at(body, "thinking", "budget_tokens") or 0) >= limit:
                body["thinking"] = {"type": "enabled", "budget_tokens": limit // 2} if limit >= 2048 else None
        elif self._route == "/responses":
            body |= {"max_output_tokens": limit, "store": False, "service_tier": tier_for(endpoint, options)}
        else:
            body["max_completion_tokens" if endpoint.is_openai else "max_tokens"] = limit
            body["stream_options"] = {"include_usage": True} if body.get("stream") else None
            body["service_tier"] = tier_for(endpoint, options)
        body |= {field: value for field, value in options.extra.items() if field != "stream"}
        body |= self._provider.prices.ceiling(request)
        return {field: value for field, value in body.items() if value is not None}

    def _error(self, failure: Failure, reader: Reader) -> ModelError:
        """A request that the server will not take is the agent's to mend. A wrong key or name stops the run."""
        endpoint, kind, advice = self._provider.endpoint, failure.kind, ""
        if kind == "config" and failure.bad_key:
            advice = endpoint.key_advice
        elif failure.no_route:
            advice = NO_ROUTE_ADVICE
        elif kind == "config" and failure.no_model:
            advice = (
                f"Check the model's name, and that its server has the {ROUTES[self._route]} API, as this agent needs."
            )
        elif kind in ("config", "too_long"):
            kind = "refused"
        said = one_line(endpoint.without_key(failure.message)).rstrip(".")
        message = f"{endpoint.route(self._route)} answered {failure.status}: {said}. {advice}".strip()
        billed = failure.maybe_billed or reader.begun
        return ModelError(kind, message, wait=failure.wait, maybe_billed=billed, partial=self._reply(reader))

    def _reply(self, reader: Reader) -> Reply:
        key, usage = self._provider.endpoint.key, reader.usage
        return Reply(
            clean(f"{reader.text}\n{reader.tool_calls}".strip(), key),
            reader.finish or "stop",
            clean(reader.reasoning, key),
            usage.input,
            usage.output,
            self._provider.prices.cost(usage),
            cached_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            tier=one_line(f"{usage.tier} {usage.region}", 40),
        )


def _keep_local(body: dict[str, Any]) -> None:
    """Remove the provider's own tools, and refuse what it would have to fetch. Neither has a known cost."""
    pending: list[Any] = [body]
    for part in pending:
        if not isinstance(part, dict):
            continue
        if isinstance(part.get("tools"), list):
            part["tools"] = [tool for tool in part["tools"] if _is_own(tool)]
        places = [text_at(part, *path.split(".")) for path in _PLACES] if part.get("type") in _ATTACHMENTS else []
        if part.get("type") == "item_reference" or any(place and not place.startswith("data:") for place in places):
            raise ValueError("A request must hold its attachments, and cannot name them by URL or id.")
        for field in ("messages", "input", "system", "content", "output", "tools"):
            pending += list_at(part, field)
        pending += list_at(part, "source", "content")


def _is_own(tool: Any) -> bool:
    return bool(_OWN_TOOL.fullmatch(text_at(tool, "type"))) or dig(tool, "execution") == "client"

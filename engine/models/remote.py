"""One call to a model's server: the renegotiation of refused fields, and what the attempt cost."""

import asyncio
import re
from dataclasses import replace
from typing import Any

from .apis import APIS, LIMIT_FIELDS, ChatApi, MessagesApi, ResponsesApi
from .endpoints import ANTHROPIC, OLLAMA, OPENROUTER, Endpoint, suggestion
from .failures import NO_ROUTE_ADVICE, Failure, read_failure
from .model import MAX_REPLY_TOKENS, Finish, ModelError, ModelOptions, Reply, Request, Terms
from .prices import Prices
from .readers import READERS, Reader
from .repetition import only_repeats
from .texts import clean, encodable, one_line, split_thoughts
from .transport import Transport
from .wire import decode

MAX_REPLY_SIZE = 16 * 2**20
MAX_RENEGOTIATIONS = 10
CHECK_EVERY = 500
"""Characters between two looks for repetition."""
_NEEDS_RESPONSES = re.compile(r"-pro\b|codex|deep-research")


class RemoteModel:
    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        self._endpoint, self._options = endpoint, options
        self._name = endpoint.names[0]
        self._api = APIS[options.api or _api_for(endpoint)](endpoint, options)
        self._transport = Transport(self._api.headers)
        self._prices = Prices(endpoint, options)
        self._has_answered = False
        self._longest_prompt = 0
        self._notes: dict[str, str] = {}
        self._told: set[str] = set()
        # What refusals have taught.
        self._streams = True
        self._dropped: set[str] = set()
        self._ceiling: int | None = None
        self._context: int | None = None

    @property
    def terms(self) -> Terms:
        return self._prices.terms

    @property
    def _url(self) -> str:
        return self._endpoint.route(self._api.route)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def complete(self, request: Request) -> Reply:
        request = replace(request, system=encodable(request.system), user=encodable(request.user))
        try:
            async with asyncio.timeout(self._options.timeout):
                return await self._negotiate(request)
        except TimeoutError:
            raise ModelError(
                "retry",
                f"No whole reply from {self._url} within {self._options.timeout:g} s. "
                "If the model is only slow, raise model.timeout.",
                maybe_billed=True,
            ) from None
        except ModelError as error:
            error.args = (self._endpoint.without_key(str(error)),)
            raise

    async def _negotiate(self, request: Request) -> Reply:
        """A refused request costs nothing, so it is sent again at once if it can be put differently."""
        failures: list[Failure] = []
        body = self._body(request)
        while True:
            reader = READERS[self._api.route](states_cost=self._endpoint.provider is OPENROUTER)
            outcome = await self._send(request, body, reader)
            if not isinstance(outcome, Failure):
                return self._accept(request, reader, outcome)
            if outcome.maybe_billed:
                raise self._error(outcome, self._reply(reader, "stop"))
            failures.append(outcome)
            if outcome.kind in ("config", "too_long"):
                self._concede(request, outcome, body)
            sent, body = body, self._body(request)
            if body == sent or outcome.kind == "retry" or len(failures) > MAX_RENEGOTIATIONS:
                raise self._error(failures[0] if failures[0].no_model and outcome.no_model else outcome)

    def _body(self, request: Request) -> dict[str, Any]:
        options = self._options
        stream = bool(options.extra.get("stream", self._streams))
        body = {"model": self._name, "temperature": options.temperature, "top_p": options.top_p}
        body |= {"stream": stream or None, **self._api.fields(request, self._limit(request), stream)}
        body = {field: value for field, value in body.items() if field not in self._dropped} | options.extra
        body |= self._prices.ceiling(request)
        return {field: value for field, value in body.items() if value is not None}

    def _limit(self, request: Request) -> int | None:
        required = MAX_REPLY_TOKENS if isinstance(self._api, MessagesApi) else None
        limit = min(filter(None, (request.max_tokens, self._options.max_tokens)), default=required)
        if limit and self._context:
            room = self._context - (len(request.system) + len(request.user)) // 3 - 64
            limit = min(limit, max(room, self._context // 2))
        return limit and min(limit, self._ceiling or limit)

    async def _send(self, request: Request, body: dict[str, Any], reader: Reader) -> Finish | Failure:
        checked = 0
        async with self._transport.post(self._url, body) as (status, headers, pieces):
            try:
                async for piece in pieces:
                    reader.feed(piece)
                    request.on_tokens(reader.tokens)
                    if reader.size > MAX_REPLY_SIZE:
                        message = f"{self._url} sent more than {MAX_REPLY_SIZE >> 20} MiB. Set model.max_tokens."
                        raise ModelError("refused", message, maybe_billed=True)
                    if reader.characters >= checked + CHECK_EVERY and not (reader.reason or reader.error):
                        checked = reader.characters * 65 // 64  # so that all the looks take linear time
                        if only_repeats(reader.text or reader.reasoning, request.user):
                            return "repetition"
            except self._transport.BROKEN:
                if not (reader.reason or reader.error or status >= 300):
                    raise
        reader.close()
        if status < 300 and not reader.error:
            if reader.finish == "stop" and reader.usage.output == body.get("max_output_tokens", -1):
                return "length"  # Ollama calls a response completed even where the limit cut it off
            return reader.finish or self._no_reply(status, reader)
        if status == 404 and decode(reader.body) is None and self._has_answered:  # a proxy's page
            return Failure(status, "the server is gone from this address", "", should_retry="true")
        if 300 <= status < 400:
            target = headers.get("location", "elsewhere")
            return Failure(status, f"redirected to {target}, which evolog does not follow; check the base URL", "")
        failure = read_failure(status, headers, reader.error or decode(reader.body), reader.body)
        return replace(failure, maybe_billed=True) if reader.begun else failure

    def _no_reply(self, status: int, reader: Reader) -> Failure:
        data = decode(reader.body)
        foreign = reader.body.startswith("<") or (isinstance(data, dict) and "choices" not in data)
        if foreign and not reader.reason and not self._has_answered:
            return Failure(status, "this is not a model's API; check the base URL", "")
        if reader.done and not reader.reason and not self._has_answered:
            self._streams = False  # this server's streams never say whether a reply is whole
        cause = f"was interrupted ({reader.reason})" if reader.reason else "broke off or holds no completion"
        return Failure(status, f"the reply {cause}", "", should_retry="true", maybe_billed=True)

    def _concede(self, request: Request, failure: Failure, sent: dict[str, Any]) -> None:
        limit = next((sent[field] for field in LIMIT_FIELDS if field in sent), 0)
        refused = [field for field in ("top_p", "temperature") if field in sent and field in failure.details]
        if failure.kind == "too_long":
            # No trimming helps if the reply's limit fills the context. First the limit is fitted, then halved.
            self._context = failure.context or self._context
            if self._context and self._context // 2 < limit <= (self._limit(request) or 0):
                self._ceiling = self._context // 2
        elif 0 < (ceiling := failure.ceiling(limit)) < limit:
            self._ceiling = min(ceiling, self._ceiling or ceiling)
            if self._options.max_tokens:
                self._note("limit", f"refused a limit of {limit} tokens, so {ceiling} is sent")
        elif failure.needs_responses and "messages" in sent and not self._options.api:
            if isinstance(self._api, ChatApi):
                self._api = ResponsesApi(self._endpoint, self._options)
        elif failure.no_model and not self._has_answered:
            self._name = self._endpoint.names[-1]
        elif failure.status not in (400, 422):
            return
        elif refused and failure.unsupported:
            self._dropped.add(refused[0])
            self._note(refused[0], f"refused {refused[0]}, so it is not sent")
        elif failure.no_streaming:
            self._streams = False
        elif note := self._api.adapt(failure, sent):
            self._note(note, note)

    def _note(self, topic: str, predicate: str) -> None:
        self._notes[topic] = f"{self._name} {predicate}."

    def _error(self, failure: Failure, partial: Reply | None = None) -> ModelError:
        endpoint = self._endpoint
        advice = {
            "retry": "This usually passes.",
            "billing": "Add credit or raise the account's limit, then resume the run.",
            "too_long": "Shorten the prompt, or choose a model with a larger context.",
            "refused": "The provider turned this one prompt down.",
            "config": "Check the model's name and options.",
        }[failure.kind]
        if failure.kind == "config" and failure.bad_key:
            advice = endpoint.key_advice
        elif failure.no_route:
            advice = NO_ROUTE_ADVICE
        elif failure.kind == "config" and "service_tier" in failure.details:
            advice = "This model does not offer that tier. Unset it with --set model.service_tier=null."
        elif failure.kind == "config" and failure.no_model:
            advice = "Check the model's name" + ("." if endpoint.official else " and the base URL (/v1?).")
            if endpoint.official or endpoint.names[0].startswith(endpoint.provider.families):
                advice += suggestion(f"{endpoint.provider.name}/{endpoint.names[0]}")
        said = one_line(self._endpoint.without_key(failure.message)).rstrip(".") or "no reason given"
        return ModelError(
            failure.kind,
            f"{self._url} answered {failure.status} for {endpoint.names[0]}: {said}. {advice}",
            wait=failure.wait,
            context=failure.context if failure.kind == "too_long" else None,
            maybe_billed=failure.maybe_billed,
            partial=partial,
        )

    def _accept(self, request: Request, reader: Reader, finish: Finish) -> Reply:
        uncounted = finish != "repetition" and reader.usage.input is None
        if uncounted and not self._has_answered and self.terms.output_price:
            self._streams = False  # some servers count tokens only in a reply that is not streamed
        self._has_answered = True
        self._check_truncation(len(request.system) + len(request.user), reader)
        notes = tuple(note for topic, note in self._notes.items() if topic not in self._told)
        self._told.update(self._notes)
        return self._reply(reader, finish, notes)

    def _reply(self, reader: Reader, finish: Finish, notes: tuple[str, ...] = ()) -> Reply:
        key, usage = self._endpoint.key, reader.usage
        text, thoughts = split_thoughts(clean(reader.text, key))
        return Reply(
            text,
            finish,
            f"{reader.reasoning and clean(reader.reasoning, key)}\n{thoughts}".strip(),
            usage.input,
            usage.output,
            self._prices.cost(usage),
            notes,
            cached_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            tier=one_line(f"{usage.tier} {usage.region}", 40),
        )

    def _check_truncation(self, characters: int, reader: Reader) -> None:
        """Some local servers cut a long prompt short without a word. Only the token count shows it."""
        if not (tokens := reader.usage.input):
            return
        self._longest_prompt = max(self._longest_prompt, tokens)
        context = _ollama_context(tokens) if self._endpoint.provider is OLLAMA else 0
        if self._longest_prompt <= context and characters > 4.5 * tokens:
            raise ModelError(
                "too_long",
                f"Ollama at {self._url} cut the prompt to {tokens} tokens. "
                "Start it with a larger OLLAMA_CONTEXT_LENGTH.",
                context=context,
                maybe_billed=bool(self.terms.output_price),
                partial=self._reply(reader, "stop"),
            )
        if tokens > 500 and characters > 8 * tokens:
            counted = f"counted only {tokens} tokens in a prompt of {characters} characters"
            advice = "Raise its context, or state it with model.context"
            self._note("truncation", f"{counted}, so the server may be cutting prompts short. {advice}")


def _api_for(endpoint: Endpoint) -> str:
    if endpoint.provider is ANTHROPIC:
        return "messages"
    return "responses" if endpoint.is_openai and _NEEDS_RESPONSES.search(endpoint.names[0]) else "chat"


def _ollama_context(tokens: int) -> int:
    """The context that Ollama would cut a prompt to this many tokens for, or 0.

    It cuts to half the context plus 2, and before version 0.32 to the whole context.
    """
    if tokens > 1000 and ((tokens - 2) % 512 == 0 or (tokens - 2) % 500 == 0):
        return 2 * (tokens - 2)
    whole = 1 << (tokens - 1).bit_length()
    return whole if tokens > 2000 and whole <= tokens + 2 else 0

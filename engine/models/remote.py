"""What the HTTP clients share: one call, the renegotiation of refused fields, and the accounting."""

import asyncio
import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from .endpoints import OLLAMA, Endpoint
from .failures import Failure, error_in, read_failure
from .model import Finish, ModelError, ModelOptions, Reply, Request, Terms
from .prices import Prices, Usage
from .secrets import REDACTED
from .texts import clean, encodable, one_line, split_thoughts
from .transport import Answer, Transport
from .wire import decode, events

_MAX_RENEGOTIATIONS = 6
_REPLY_CEILING = re.compile(
    r"(?:supports at most|tokens: \d+ >|less than or equal to|range of max_tokens \D{0,12}1,)\D{0,2}(\d{3,9})"
)


class Completion(NamedTuple):
    text: str
    reasoning: str
    finish: Finish
    usage: Usage


class RemoteModel(ABC):
    def __init__(self, endpoint: Endpoint, options: ModelOptions, route: str, headers: dict[str, str]) -> None:
        self.endpoint = endpoint
        self.options = options
        self._transport = Transport(endpoint.route(route), headers)
        self._name = endpoint.names[0]
        self._prices = Prices(endpoint.provider.name if endpoint.official else None, self._name, options)
        self._sampling = {"temperature": options.temperature, "top_p": options.top_p}
        self._ceiling: int | None = None
        self._has_answered = False
        self._longest_prompt = 0
        self._notes: dict[str, str] = {}
        self._told: set[str] = set()

    @abstractmethod
    def _fields(self, request: Request) -> dict[str, Any]:
        """The prompt and the options in this API's words. Fields that are None are left out."""

    @abstractmethod
    def _read(self, data: Any) -> Completion | None:
        """The completion in a JSON body, if there is one."""

    @abstractmethod
    def _join(self, stream: list[Any]) -> Any:
        """The body that a stream's events add up to; None if the stream broke off."""

    @abstractmethod
    def _adapt(self, failure: Failure, sent: dict[str, Any]) -> None:
        """Change what `_fields` gives, if this API has another way to say what was refused."""

    @property
    def terms(self) -> Terms:
        return self._prices.terms

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def complete(self, request: Request) -> Reply:
        try:
            async with asyncio.timeout(self.options.timeout):
                return self._reply(request, await self._negotiate(request))
        except TimeoutError:
            raise ModelError(
                "retry",
                f"No whole reply from {self._transport.url} within {self.options.timeout:g} s. "
                "If the model is only slow, raise model.timeout.",
                maybe_billed=True,
            ) from None
        except ModelError as error:
            error.args = (self._without_key(str(error)),)
            raise

    async def _negotiate(self, request: Request) -> Completion:
        """A refused request costs nothing, so it is sent again at once if it can be put differently."""
        failures: list[Failure] = []
        body = self._body(request)
        while True:
            outcome = self._outcome(await self._transport.post(body))
            if isinstance(outcome, Completion):
                self._has_answered = True
                return outcome
            failures.append(outcome)
            if outcome.kind in ("config", "too_long"):
                self._concede(outcome, body)
            sent, body = body, self._body(request)
            if body == sent or outcome.kind == "retry" or len(failures) > _MAX_RENEGOTIATIONS:
                raise self._error(failures[0] if failures[0].no_model and outcome.no_model else outcome)

    def _limit(self, request: Request, default: int | None = None) -> int | None:
        asked = min(filter(None, (request.max_tokens, self.options.max_tokens)), default=default)
        return asked and min(asked, self._ceiling or asked)

    def _body(self, request: Request) -> dict[str, Any]:
        request = Request(encodable(request.system), encodable(request.user), request.max_tokens)
        body = {"model": self._name, **self._sampling, **self._fields(request), **self.options.extra}
        return {field: value for field, value in body.items() if value is not None}

    def _outcome(self, answer: Answer) -> Completion | Failure:
        status, headers, text = answer
        data = decode(text)
        if data is None and status < 300 and (stream := events(text)):
            data = next(filter(error_in, stream), None) or self._join(stream)
        if status < 300 and not error_in(data):
            if completion := self._read(data):
                return completion
            if self._has_answered or not (isinstance(data, dict) or text.lstrip().startswith("<")):
                return Failure(
                    status, "the reply broke off or holds no completion", "", should_retry="true", maybe_billed=True
                )
            if not (isinstance(data, dict) and "choices" in data):
                return Failure(status, "this is not a model's API; check the base URL", "")
        if status == 404 and data is None and self._has_answered:  # a proxy's page, with its server away
            return Failure(status, "the server is gone from this address", "", should_retry="true")
        if 300 <= status < 400:
            target = headers.get("location", "elsewhere")
            return Failure(status, f"redirected to {target}, which evolog does not follow; check the base URL", "")
        return read_failure(status, headers, data, text)

    def _concede(self, failure: Failure, sent: dict[str, Any]) -> None:
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens") or 0
        if failure.kind == "too_long":  # no trimming helps if the reply's limit alone fills the context
            ceiling = (failure.context or 0) // 2
        else:
            stated = _REPLY_CEILING.search(failure.details) if "tokens" in failure.details else None
            ceiling = int(stated[1]) if stated else 0
        if 0 < ceiling < limit:
            self._ceiling = ceiling
            self._notes["limit"] = f"{self._name} refused a limit of {limit} tokens, so {ceiling} is sent."
        elif failure.no_model and not self._has_answered:
            self._name = self.endpoint.names[-1]
        elif failure.status in (400, 422):
            refused = [field for field in ("top_p", "temperature") if field in sent and field in failure.details]
            if refused and failure.unsupported:
                self._sampling[refused[0]] = None
                self._notes[refused[0]] = f"{self._name} refused {refused[0]}, so it is not sent."
            else:
                self._adapt(failure, sent)

    def _error(self, failure: Failure) -> ModelError:
        advice = {
            "retry": "This usually passes.",
            "billing": "Add credit or raise the account's limit, then resume the run.",
            "too_long": "Shorten the prompt, or choose a model with a larger context.",
            "refused": "The provider turned this one prompt down.",
            "config": "Check the model's name and options.",
        }[failure.kind]
        if failure.kind == "config" and failure.bad_key:
            advice = self.endpoint.key_advice
        elif failure.kind == "config" and failure.no_model:
            advice = "Check the model's name" + ("." if self.endpoint.official else " and the base URL (/v1?).")
        said = one_line(self._without_key(failure.message)).rstrip(".") or "no reason given"
        return ModelError(
            failure.kind,
            f"{self._transport.url} answered {failure.status} for {self.endpoint.names[0]}: {said}. {advice}",
            wait=failure.wait,
            context=failure.context if failure.kind == "too_long" else None,
            maybe_billed=failure.maybe_billed,
        )

    def _without_key(self, message: str) -> str:
        key = self.endpoint.key or ""
        return clean(message.replace(key, REDACTED) if len(key) > 3 else message)

    def _reply(self, request: Request, completion: Completion) -> Reply:
        usage = completion.usage
        self._check_truncation(len(request.system) + len(request.user), usage.input)
        text, thoughts = split_thoughts(clean(completion.text, self.endpoint.key))
        reasoning = f"{clean(completion.reasoning, self.endpoint.key)}\n{thoughts}".strip()
        notes = tuple(note for topic, note in self._notes.items() if topic not in self._told)
        self._told.update(self._notes)
        return Reply(text, completion.finish, reasoning, usage.input, usage.output, self._prices.cost(usage), notes)

    def _check_truncation(self, characters: int, tokens: int | None) -> None:
        """Some local servers cut a long prompt short without a word. Only the token count shows it."""
        if not tokens:
            return
        context = 1 << (tokens - 1).bit_length()
        self._longest_prompt = max(self._longest_prompt, tokens)
        fills_context = 2000 < tokens <= self._longest_prompt <= context <= tokens + 2
        if self.endpoint.provider is OLLAMA and fills_context and characters > 4.5 * tokens:
            raise ModelError(
                "too_long",
                f"Ollama at {self._transport.url} cut the prompt to {tokens} tokens. "
                "Start it with a larger OLLAMA_CONTEXT_LENGTH.",
                context=context,
            )
        if tokens > 500 and characters > 8 * tokens:
            self._notes["truncation"] = (
                f"{self._name} counted only {tokens} tokens in a prompt of {characters} characters, so the "
                "server may be cutting prompts short. Raise its context, or state it with model.context."
            )

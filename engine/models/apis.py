"""A prompt and its options in the words of each API, and other words for what a server refuses."""

import hashlib
import re
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

from .endpoints import OPENAI, OPENROUTER, Endpoint
from .failures import Failure
from .model import ModelOptions, Request
from .prices import tier_for

_NO_SYSTEM_ROLE = re.compile(r"system role|developer instruction|not support\W+system|roles must alternate")
_NO_CACHE_MARKS = re.compile(r"prompt_cache|cache_control|content.{0,80}(string|\bstr\b)|system.{0,80}string")
_THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384, "xhigh": 32768, "max": 65536}
_MIN_THINKING_BUDGET = 1024

Content = str | list[dict[str, Any]]


class Api(ABC):
    route: str

    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        self._endpoint, self._options = endpoint, options
        self._effort = options.reasoning_effort
        self._marks_cache = True

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._endpoint.key}"} if self._endpoint.key else {}

    @abstractmethod
    def fields(self, request: Request, limit: int | None, stream: bool) -> dict[str, Any]:
        """Those that are None are left out."""

    def adapt(self, failure: Failure, sent: dict[str, Any]) -> str | None:
        """Change what `fields` gives, if there is another way to say what was refused. Returns a note for the user."""
        if _NO_CACHE_MARKS.search(failure.details):
            self._marks_cache = False
        elif self._effort in ("none", "minimal") and re.search("effort|reasoning|thinking", failure.details):
            refused, self._effort = self._effort, "low"
            return f"refused the reasoning effort {refused}, so low is sent"
        return None

    def _contents(self, request: Request, kind: str, mark: dict[str, Any] | None) -> tuple[Content, Content]:
        """The system's text and the user's. One with a cache mark is a list of parts, of which some carry `mark`."""

        def content(text: str, start: int) -> Content:
            ends = [0]
            for end in (each - start for each in request.cache_marks if start < each <= start + len(text)):
                end = end if text[end:].strip() else len(text)  # servers refuse a blank part
                ends += [end] * bool(text[ends[-1] : end].strip())
            if len(ends) == 1 or mark is None or not self._marks_cache:
                return text
            parts = [{"type": kind, "text": text[left:right], **mark} for left, right in pairwise(ends)]
            return parts + [{"type": kind, "text": text[ends[-1] :]}] * (ends[-1] < len(text))

        return content(request.system, 0), content(request.user, len(request.system))


class _OpenAiApi(Api):
    @property
    def _mark(self) -> dict[str, Any] | None:
        name = self._endpoint.names[0].lower()
        if self._endpoint.provider is OPENROUTER:
            return {"cache_control": {"type": "ephemeral"}} if name.startswith("anthropic/") else None
        version = re.match(r"gpt-(\d{1,3}(\.\d)?)\b", name)
        has_breakpoints = self._endpoint.provider is OPENAI and version and float(version[1]) >= 5.6
        return {"prompt_cache_breakpoint": {"mode": "explicit"}} if has_breakpoints else None

    def _pricing(self, request: Request) -> dict[str, Any]:
        """The fields that bear on the price."""
        fields: dict[str, Any] = {"service_tier": tier_for(self._endpoint, self._options)}
        if self._endpoint.provider is OPENAI and self._marks_cache:
            if self._mark:  # Otherwise every prompt pays for a write that only the same prompt could read.
                fields["prompt_cache_options"] = {"mode": "explicit"}
            if request.cache_marks and (self._mark or self._endpoint.official):
                shared = (request.system + request.user)[: request.cache_marks[0]]
                fields["prompt_cache_key"] = hashlib.blake2b(shared.encode(), digest_size=16).hexdigest()
        return fields


class ChatApi(_OpenAiApi):
    """Chat completions, as OpenAI, Gemini, DeepSeek, OpenRouter and local servers each speak it."""

    route = "/chat/completions"

    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        super().__init__(endpoint, options)
        # Other servers may ignore the newer name without a word, which would lift the limit.
        self._limit_field = "max_completion_tokens" if endpoint.is_openai else "max_tokens"
        self._has_system_role = True

    def fields(self, request: Request, limit: int | None, stream: bool) -> dict[str, Any]:
        system, user = self._contents(request, "text", self._mark)
        if system and not self._has_system_role:
            system, user = "", f"{request.system}\n\n{request.user}"
        routed = self._endpoint.provider is OPENROUTER
        return {
            "messages": [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": user}],
            self._limit_field: limit,
            "stream_options": {"include_usage": True} if stream else None,
            "reasoning": {"effort": self._effort} if self._effort and routed else None,
            "reasoning_effort": None if routed else self._effort,
            **self._pricing(request),
        }

    def adapt(self, failure: Failure, sent: dict[str, Any]) -> str | None:
        if "max_completion_tokens" in failure.details and "max_tokens" in sent:
            self._limit_field = "max_completion_tokens"
        elif "max_completion_tokens" in failure.details and failure.unsupported:
            self._limit_field = "max_tokens"
        elif _NO_SYSTEM_ROLE.search(failure.details):
            self._has_system_role = False
        else:
            return super().adapt(failure, sent)
        return None


class ResponsesApi(_OpenAiApi):
    route = "/responses"

    def fields(self, request: Request, limit: int | None, stream: bool) -> dict[str, Any]:
        system, user = self._contents(request, "input_text", self._mark)
        marked = isinstance(system, list)  # `instructions` cannot carry a cache mark
        return {
            "instructions": None if marked else system or None,
            "input": [{"role": "developer", "content": system}] * marked + [{"role": "user", "content": user}],
            "max_output_tokens": limit,
            "reasoning": {"effort": self._effort} if self._effort else None,
            "store": False,
            **self._pricing(request),
        }


class MessagesApi(Api):
    route = "/messages"
    _thinks_adaptively = True

    @property
    def headers(self) -> dict[str, str]:
        # Not the newest version, which refuses temperature and top_p even for the models that take them.
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": self._endpoint.key} if self._endpoint.key else {})

    def fields(self, request: Request, limit: int | None, stream: bool) -> dict[str, Any]:
        assert limit
        system, user = self._contents(request, "text", {"cache_control": {"type": "ephemeral"}})
        messages = [{"role": "user", "content": user}]
        return {"system": system or None, "messages": messages, "max_tokens": limit, **self._thinking(limit)}

    def _thinking(self, limit: int) -> dict[str, Any]:
        effort = "low" if self._effort == "minimal" else self._effort
        if effort is None:
            return {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if self._thinks_adaptively or effort not in _THINKING_BUDGETS:
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        budget = max(_MIN_THINKING_BUDGET, min(_THINKING_BUDGETS[effort], limit // 2))
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}

    def adapt(self, failure: Failure, sent: dict[str, Any]) -> str | None:
        if "output_config" in sent and re.search("adaptive|effort", failure.details):
            self._thinks_adaptively = False
            return None
        return super().adapt(failure, sent)


APIS: dict[str, type[Api]] = {"chat": ChatApi, "responses": ResponsesApi, "messages": MessagesApi}
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
"""What the APIs call the limit on a reply's tokens."""

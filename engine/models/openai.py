"""OpenAI's chat completions, as OpenAI, Gemini, OpenRouter and local servers each speak it."""

import re
from typing import Any

from .endpoints import OPENAI, OPENROUTER, Endpoint
from .failures import Failure
from .model import Finish, ModelOptions, Request
from .prices import Usage
from .remote import Completion, RemoteModel
from .wire import amount_at, count_at, dig, list_at, text_at

_NO_SYSTEM_ROLE = re.compile(r"system role|developer instruction|not support\W+system|roles must alternate")


class ChatModel(RemoteModel):
    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        super().__init__(endpoint, options, "/chat/completions", headers)
        # Other servers may ignore the newer name without a word, which would lift the limit.
        modern = endpoint.provider.name == OPENAI.name and endpoint.official
        self._limit_field = "max_completion_tokens" if modern else "max_tokens"
        self._has_system_role = True

    def _fields(self, request: Request) -> dict[str, Any]:
        system, user = request.system, request.user
        if system and not self._has_system_role:
            system, user = "", f"{system}\n\n{user}"
        messages = [{"role": "system", "content": system}] if system else []
        fields: dict[str, Any] = {
            "messages": [*messages, {"role": "user", "content": user}],
            self._limit_field: self._limit(request),
            "stream_options": {"include_usage": True} if self.options.extra.get("stream") else None,
        }
        effort = self.options.reasoning_effort
        if effort and self.endpoint.provider is OPENROUTER:
            return fields | {"reasoning": {"effort": effort}}
        return fields | {"reasoning_effort": effort}

    def _adapt(self, failure: Failure, sent: dict[str, Any]) -> None:
        if "max_completion_tokens" in failure.details and "max_tokens" in sent:
            self._limit_field = "max_completion_tokens"
        elif "max_completion_tokens" in failure.details and failure.unsupported:
            self._limit_field = "max_tokens"
        elif _NO_SYSTEM_ROLE.search(failure.details):
            self._has_system_role = False

    def _read(self, data: Any) -> Completion | None:
        choice = dig(data, "choices", 0)
        message, reason = dig(choice, "message"), text_at(choice, "finish_reason").lower()
        if not isinstance(message, dict) and not reason:
            return None
        parts = [part for part in list_at(message, "content") if dig(part, "type") == "text"]
        text = text_at(message, "content") or "".join(text_at(part, "text") for part in parts)
        finish: Finish = "length" if reason in ("length", "max_tokens", "model_length") else "stop"
        if (refusal := text_at(message, "refusal")) or reason.startswith("content_filter"):
            text, finish = text or refusal, "refusal"
        return Completion(text, _reasoning(message), finish, self._usage(dig(data, "usage")))

    def _usage(self, usage: Any) -> Usage:
        # No prompt has 0 tokens: servers that do not count send that.
        prompt, output = count_at(usage, "prompt_tokens") or None, count_at(usage, "completion_tokens")
        if prompt and (total := count_at(usage, "total_tokens")) and total >= prompt:
            output = max(output or 0, total - prompt)  # some gateways count thoughts only in the total
        charged = amount_at(usage, "cost") if self.endpoint.provider is OPENROUTER else None
        if charged is not None and dig(usage, "is_byok"):  # then `cost` is only OpenRouter's fee
            charged += amount_at(usage, "cost_details", "upstream_inference_cost") or 0
        return Usage(
            prompt,
            output if prompt else output or None,
            count_at(usage, "prompt_tokens_details", "cached_tokens") or 0,
            count_at(usage, "prompt_tokens_details", "cache_write_tokens") or 0,
            charged,
        )

    def _join(self, stream: list[Any]) -> Any:
        choices = [dig(event, "choices", 0) for event in stream]
        reasons = [reason for choice in choices if (reason := text_at(choice, "finish_reason"))]
        if not reasons:
            return None
        deltas = [dig(choice, "delta") for choice in choices]
        message = {key: "".join(text_at(delta, key) for delta in deltas) for key in ("content", "refusal")}
        message["reasoning"] = "".join(map(_reasoning, deltas))
        usage = next(filter(None, (dig(event, "usage") for event in reversed(stream))), None)
        return {"choices": [{"message": message, "finish_reason": reasons[-1]}], "usage": usage}


def _reasoning(message: Any) -> str:
    return text_at(message, "reasoning") or text_at(message, "reasoning_content")

"""Anthropic's Messages API."""

from typing import Any

from .endpoints import Endpoint
from .failures import Failure
from .model import Finish, ModelOptions, Request
from .prices import Usage
from .remote import Completion, RemoteModel
from .wire import count_at, dig, list_at, text_at

DEFAULT_MAX_TOKENS = 32_000  # the API demands a limit
_FINISH: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}
_THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384}
_LEAST_BUDGET = 1024


class MessagesModel(RemoteModel):
    def __init__(self, endpoint: Endpoint, options: ModelOptions) -> None:
        headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": endpoint.key} if endpoint.key else {})
        super().__init__(endpoint, options, "/messages", headers)
        self._thinks_adaptively = True

    def _fields(self, request: Request) -> dict[str, Any]:
        limit = self._limit(request, DEFAULT_MAX_TOKENS) or DEFAULT_MAX_TOKENS
        return {
            "system": request.system or None,
            "messages": [{"role": "user", "content": request.user}],
            "max_tokens": limit,
            "stream": True,  # a long reply on a silent connection gets cut off
            **self._thinking(limit),
        }

    def _thinking(self, limit: int) -> dict[str, Any]:
        effort = self.options.reasoning_effort
        if effort is None:
            return {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if self._thinks_adaptively:
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        budget = max(_LEAST_BUDGET, min(_THINKING_BUDGETS[effort], limit // 2))
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}

    def _adapt(self, failure: Failure, sent: dict[str, Any]) -> None:
        older = "adaptive" in failure.details or "effort" in failure.details
        if older and self.options.reasoning_effort in _THINKING_BUDGETS:
            self._thinks_adaptively = False

    def _read(self, data: Any) -> Completion | None:
        if not isinstance(dig(data, "content"), list):
            return None
        blocks = list_at(data, "content")
        text, thinking = (
            "".join(text_at(block, kind) for block in blocks if dig(block, "type") == kind)
            for kind in ("text", "thinking")
        )
        fresh, output, read, written = (
            count_at(data, "usage", f"{kind}_tokens")
            for kind in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        total = None if fresh is None else fresh + (read or 0) + (written or 0)
        usage = Usage(total or None, output, read or 0, written or 0)
        return Completion(text, thinking, _FINISH.get(text_at(data, "stop_reason"), "stop"), usage)

    def _join(self, stream: list[Any]) -> Any:
        reasons = [reason for event in stream if (reason := text_at(event, "delta", "stop_reason"))]
        if not reasons:
            return None
        usage: dict[str, Any] = {}
        for event in stream:  # the counts are running totals
            if isinstance(counts := dig(event, "message", "usage") or dig(event, "usage"), dict):
                usage |= {name: count for name, count in counts.items() if count is not None}
        parts = [dig(event, "content_block") or dig(event, "delta") for event in stream]
        blocks = [{"type": kind, kind: "".join(text_at(part, kind) for part in parts)} for kind in ("text", "thinking")]
        return {"content": blocks, "stop_reason": reasons[-1], "usage": usage}

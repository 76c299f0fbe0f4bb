"""Read a reply of each API as its bytes arrive, whether it is a stream of events or one JSON body."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any

from .failures import error_in
from .model import Finish
from .prices import Usage
from .wire import amount_at, count_at, decode, dig, list_at, text_at

_FINISHES: dict[Finish, re.Pattern[str]] = {
    "refusal": re.compile(r"refusal|content_filter|safety|recitation|prohibited_content|blocklist|guardrail"),
    "length": re.compile(r"length|max_(output_)?tokens|model_length|model_context|pause_turn|reasoning_deadline"),
    "stop": re.compile(r"stop|end|eo[st]|complete|finish|done|tool_|function_call"),
}
_ALWAYS_BILLED = ("bio", "reasoning_extraction", "frontier_llm")


class Reader(ABC):
    """`feed` it each piece of a body, and then `close` it. What it has read so far can be asked at any time."""

    def __init__(self, states_cost: bool = False) -> None:
        """`states_cost` is for OpenRouter, whose `usage.cost` is in dollars."""
        self._states_cost = states_cost
        self.reason = ""
        """Why the reply ended, in the server's word."""
        self.done = False
        """Whether a stream has said that it is over."""
        self.error: Any = None
        self.begun = False
        """Whether the model has generated anything, hidden thinking and tool calls included."""
        self.streamed: bool | None = None
        self.body = ""
        """All of a body that is no stream, once it is closed."""
        self.characters = 0
        """Of text, reasoning and tool calls."""
        self._usage = Usage()
        self._texts: list[str] = []
        self._thoughts: list[str] = []
        self._tools: list[str] = []
        self._buffer = bytearray()
        self._data: list[bytes] = []
        self._data_size = 0

    @abstractmethod
    def _read_event(self, event: Any) -> None: ...

    @abstractmethod
    def _read_whole(self, body: Any) -> None: ...

    @property
    def text(self) -> str:
        return "".join(self._texts)

    @property
    def reasoning(self) -> str:
        return "".join(self._thoughts)

    @property
    def tool_calls(self) -> str:
        """One a line: the tool's name, a blank, and its arguments."""
        return "".join(self._tools).lstrip("\n")

    @property
    def tokens(self) -> int:
        """A guess, for showing progress."""
        return max(self.characters // 4, len(self._texts) + len(self._thoughts))

    @property
    def size(self) -> int:
        """What it holds in memory."""
        return self.characters + len(self._buffer) + self._data_size

    @property
    def finish(self) -> Finish | None:
        """None if the reply broke off, or ended for a reason that is not known to mean that it is whole."""
        return next((finish for finish, words in _FINISHES.items() if words.match(self.reason.lower())), None)

    @property
    def usage(self) -> Usage:
        """Output tokens are known only if the server ended the reply, and counted them after the last of them."""
        return self._usage if self.reason or self.error else self._usage._replace(output=None, charged=None)

    def feed(self, piece: bytes) -> None:
        self._buffer += piece
        if self.streamed is None:
            self._buffer = self._buffer.lstrip(b"\xef\xbb\xbf \t\r\n")
            if len(self._buffer) >= len(b"event:"):
                self.streamed = self._buffer.startswith((b"data:", b"event:", b":", b"id:", b"retry:"))
        if self.streamed and b"\n" in piece:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._data.append(bytes(line[5:]))
                    self._data_size += len(line)
                elif not line.strip():
                    self._dispatch()

    def close(self) -> None:
        if self.streamed:
            self.feed(b"\n\n")
            return
        self.body = self._buffer.decode(errors="replace")
        data = decode(self.body)
        self.error = error_in(data)
        self._read_whole(data)

    def _dispatch(self) -> None:
        data, self._data, self._data_size = self._data, [], 0
        joined = b"\n".join(data).strip()
        if joined in (b"", b"[DONE]"):
            self.done |= bool(joined)
            return
        whole = decode(joined)
        for event in map(decode, data) if whole is None else [whole]:  # some servers put no blank line between events
            if b"error" in joined:
                self.error = self.error or error_in(event)
            self._read_event(event)

    def _add(self, text: str = "", thought: str = "", hidden: bool = False) -> None:
        if text or thought or hidden:
            self.begun = True
            self.characters += len(text) + len(thought)
            self._texts += [text] * bool(text)
            self._thoughts += [thought] * bool(thought)
            if self._usage.output is not None or self._usage.charged is not None:
                self._usage = self._usage._replace(output=None, charged=None)

    def _add_tool(self, name: str, arguments: str) -> None:
        """A name begins a call, and arguments may come in pieces."""
        if name or arguments:
            self._tools.append(f"\n{name} " * bool(name) + arguments)
            self.characters += len(self._tools[-1])
            self._add(hidden=True)

    def _count_openai(self, reply: Any, prompt_field: str, output_field: str) -> None:
        if tier := text_at(reply, "service_tier"):
            self._usage = self._usage._replace(tier=tier)
        if not (usage := dig(reply, "usage")):
            return
        # No prompt has 0 tokens: servers that do not count send that.
        prompt, output = count_at(usage, prompt_field) or None, count_at(usage, output_field)
        if prompt and (total := count_at(usage, "total_tokens")) and total >= prompt:
            output = max(output or 0, total - prompt)  # some gateways count thoughts only in the total
        charged = amount_at(usage, "cost") if self._states_cost else None
        if charged is not None and dig(usage, "is_byok"):  # then `cost` is only OpenRouter's fee
            charged += amount_at(usage, "cost_details", "upstream_inference_cost") or 0
        details = dig(usage, f"{prompt_field}_details")
        self._usage = Usage(
            prompt,
            output if prompt else output or None,
            count_at(details, "cached_tokens") or count_at(usage, "prompt_cache_hit_tokens") or 0,
            count_at(details, "cache_write_tokens") or 0,
            count_at(details, "cache_write_tokens_details", "ttl_12h_tokens") or 0,
            charged,
            self._usage.tier,
        )


class ChatReader(Reader):
    _refused = False

    def _read_event(self, event: Any) -> None:
        choice = dig(event, "choices", 0)
        delta = dig(choice, "delta")
        plain = type(delta) is dict and len(delta) == 1 and type(delta.get("content")) is str
        if plain and self.begun and not choice.get("finish_reason") and not event.get("usage"):
            self._add(delta["content"])  # as nearly all events are
        else:
            self._read_choice(event, "delta")

    def _read_whole(self, body: Any) -> None:
        self._read_choice(body, "message", "stop" if isinstance(dig(body, "choices", 0, "message"), dict) else "")

    def _read_choice(self, reply: Any, field: str, default_reason: str = "") -> None:
        choice = dig(reply, "choices", 0)
        message = dig(choice, field)
        parts = (text_at(part, "text") for part in list_at(message, "content") if dig(part, "type") == "text")
        refusal = text_at(message, "refusal")
        self._refused |= bool(refusal)
        self._add(
            text_at(message, "content") or "".join(parts) or refusal,
            text_at(message, "reasoning") or text_at(message, "reasoning_content"),
        )
        for tool in list_at(message, "tool_calls"):
            self._add_tool(text_at(tool, "function", "name"), text_at(tool, "function", "arguments"))
        if reason := text_at(choice, "finish_reason") or default_reason:
            self.reason = "refusal" if self._refused else reason
        self._count_openai(reply, "prompt_tokens", "completion_tokens")


class ResponsesReader(Reader):
    def _read_event(self, event: Any) -> None:
        kind, delta = text_at(event, "type"), text_at(event, "delta")
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self._read_whole(dig(event, "response"), kind.removeprefix("response."))
        elif kind in ("response.output_text.delta", "response.refusal.delta"):
            self._add(delta)
        elif kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            self._add(thought=delta)
        elif kind == "response.output_item.added":
            self._add(hidden=True)
        elif kind == "response.output_item.done":
            self._read_tool(dig(event, "item"))

    def _read_tool(self, item: Any) -> None:
        self._add_tool(text_at(item, "name"), text_at(item, "arguments") or text_at(item, "input"))

    def _read_whole(self, body: Any, status: str = "") -> None:
        items = list_at(body, "output")
        parts = [part for item in items for field in ("summary", "content") for part in list_at(item, field)]
        text, refusal, thoughts = (
            "".join(text_at(part, field) for part in parts if dig(part, "type") in kinds)
            for field, kinds in (
                ("text", ("output_text",)),
                ("refusal", ("refusal",)),
                ("text", ("summary_text", "reasoning_text")),
            )
        )
        # The last event repeats all that the others brought, though some servers leave it empty.
        text, thoughts = text or refusal or self.text, thoughts or self.reasoning
        self._texts, self._thoughts, self._tools, self.characters = [], [], [] if items else self._tools, 0
        self._add(text, thoughts, hidden=bool(items))
        for item in items:
            self._read_tool(item)
        status = text_at(body, "status") or status or ("completed" if items else "")
        self.reason = "refusal" if refusal else text_at(body, "incomplete_details", "reason") or status
        self._count_openai(body, "input_tokens", "output_tokens")


class MessagesReader(Reader):
    def _read_event(self, event: Any) -> None:
        block, delta = dig(event, "content_block"), dig(event, "delta")
        self._add(text_at(block or delta, "text"), text_at(block or delta, "thinking"), hidden=bool(block))
        self._add_tool(text_at(block, "name"), text_at(delta, "partial_json"))
        self._count(dig(event, "message", "usage") or dig(event, "usage"))
        self._end(delta)

    def _read_whole(self, body: Any) -> None:
        for block in list_at(body, "content"):
            self._add(text_at(block, "text"), text_at(block, "thinking"), hidden=True)
            if name := text_at(block, "name"):
                self._add_tool(name, json.dumps(dig(block, "input"), ensure_ascii=False))
        self.reason = "end_turn" if isinstance(dig(body, "content"), list) else ""
        self._count(dig(body, "usage"))
        self._end(body)

    def _count(self, counts: Any) -> None:
        """The counts are running totals, and an event may repeat only some of them."""
        if not counts:
            return
        old = self._usage
        read = count_at(counts, "cache_read_input_tokens") or old.cache_read
        written = count_at(counts, "cache_creation_input_tokens") or old.cache_write
        fresh = count_at(counts, "input_tokens") or max(0, (old.input or 0) - old.cache_read - old.cache_write)
        self._usage = Usage(
            fresh + read + written or None,
            count_at(counts, "output_tokens"),
            read,
            written,
            count_at(counts, "cache_creation", "ephemeral_1h_input_tokens") or old.long_cache_write,
            tier=text_at(counts, "speed") or old.tier,
            region=text_at(counts, "inference_geo") or old.region,
        )

    def _end(self, message: Any) -> None:
        self.reason = text_at(message, "stop_reason") or self.reason
        if text_at(message, "stop_reason") == "refusal":
            category, explanation = (text_at(message, "stop_details", field) for field in ("category", "explanation"))
            if not self._texts:
                self._texts = [": ".join(filter(None, (category, explanation)))]
            if self._usage.output == 0 and category not in _ALWAYS_BILLED:
                self._usage = self._usage._replace(charged=0.0)


READERS: dict[str, type[Reader]] = {
    "/chat/completions": ChatReader,
    "/responses": ResponsesReader,
    "/messages": MessagesReader,
}

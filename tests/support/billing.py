"""A provider that keeps its own bill, and streams in the words of all three APIs.

It bills a request in full as it arrives, so a client saves nothing by hanging up.
"""

import json
import random
import threading
import time
from dataclasses import dataclass

from support.model_server import HANG_UP, ModelServer, Response, failure
from support.runs import reply

INPUT_PRICE, OUTPUT_PRICE = 2.0, 10.0
"""Those of gpt-6.2-sol and of claude-sonnet-5-6, whose other prices `price_of` has too."""


@dataclass
class Generation:
    text: str
    prompt: int = 100
    output: int = 20
    cache_read: int = 0
    cache_write: int = 0
    ending: str = "stop"
    """`stop`, `length`, `refusal` or `interrupted`."""
    dear: bool = False
    """Served at OpenAI's priority tier, or in Anthropic's US region."""

    @property
    def pieces(self):
        return [self.text[start : start + 40] for start in range(0, len(self.text), 40)]


def chat_events(made):
    base = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    base["service_tier"] = "priority" if made.dear else "default"
    reason = {"refusal": "content_filter", "interrupted": "insufficient_system_resource"}.get(made.ending, made.ending)
    details = {"cached_tokens": made.cache_read, "cache_write_tokens": made.cache_write}
    usage = {"prompt_tokens": made.prompt, "completion_tokens": made.output, "prompt_tokens_details": details}
    return [
        *(base | {"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in made.pieces),
        base | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        base | {"choices": [], "usage": usage | {"total_tokens": made.prompt + made.output}},
    ]


def responses_events(made):
    reason = {"length": "max_output_tokens", "refusal": "content_filter", "interrupted": "steered"}.get(made.ending)
    status = "incomplete" if reason else "completed"
    content = [{"type": "output_text", "text": made.text, "annotations": []}]
    thinking = {"id": "r", "type": "reasoning", "summary": []}
    response = {
        "id": "r",
        "object": "response",
        "created_at": 0,
        "model": "m",
        "status": status,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": False,
        "service_tier": "priority" if made.dear else "default",
        "incomplete_details": reason and {"reason": reason},
        "output": [thinking, {"id": "m", "type": "message", "role": "assistant", "status": status, "content": content}],
        "usage": {
            "input_tokens": made.prompt,
            "output_tokens": made.output,
            "total_tokens": made.prompt + made.output,
            "input_tokens_details": {"cached_tokens": made.cache_read, "cache_write_tokens": made.cache_write},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    place = {"item_id": "m", "output_index": 1, "content_index": 0, "logprobs": []}
    events = [
        {"type": "response.output_item.added", "output_index": 0, "item": thinking},
        *({"type": "response.output_text.delta", "delta": piece, **place} for piece in made.pieces),
        {"type": f"response.{status}", "response": response},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages_events(made):
    reason = {"stop": "end_turn", "length": "max_tokens", "interrupted": "schema_enforcement_failed"}
    usage = {
        "input_tokens": made.prompt - made.cache_read - made.cache_write,
        "cache_read_input_tokens": made.cache_read,
        "cache_creation_input_tokens": made.cache_write,
        "output_tokens": 1,
        "inference_geo": "us" if made.dear else "global",
    }
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    deltas = ({"type": "text_delta", "text": piece} for piece in made.pieces)
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": reason.get(made.ending, made.ending)},
            "usage": {"output_tokens": made.output},
        },
        {"type": "message_stop"},
    ]


EVENTS = {"chat": chat_events, "responses": responses_events, "messages": messages_events}


def api_of(request):
    return {"completions": "chat"}.get(last := request.path.rpartition("/")[2], last)


def encoded(event):
    return f"data: {json.dumps(event)}\n\n".encode()


def streamed(events, pause=0.0):
    """The events one by one, with a pause after the first."""

    def pieces():
        for number, event in enumerate(events):
            time.sleep(pause * (number == 1))
            yield encoded(event)

    return Response(200, pieces(), {"Content-Type": "text/event-stream"})


def price_of(made, api):
    fresh = made.prompt - made.cache_read - made.cache_write
    prompt = (fresh + 0.05 * made.cache_read + 1.25 * made.cache_write) * INPUT_PRICE
    return (prompt + made.output * OUTPUT_PRICE) / 1e6 * (1 if not made.dear else 1.1 if api == "messages" else 2)


class BillingServer(ModelServer):
    """Seeded. `trouble` is the share of requests that go wrong, and `slow` the seconds that a slow reply takes."""

    TROUBLES = ("429", "overloaded", "hang up", "torn", "late 429", "silent", "refusal", "interrupted", "repetition")

    def __init__(self, seed, trouble=0.25, slow=0.1, timeout=2.0):
        super().__init__(self._respond)
        self._rng, self._lock = random.Random(seed), threading.Lock()
        self._trouble, self._slow, self._timeout = trouble, slow, timeout
        self._thinking = self._rng.choice([0, 2000, 15_000, 60_000])
        self._dear_share = self._rng.choice([0, 0, 0.3, 1])
        self.bill = 0.0
        self.troubles = []

    def _respond(self, request):
        api = api_of(request)
        with self._lock:
            rng = random.Random(self._rng.random())
            trouble = rng.choice(self.TROUBLES) if rng.random() < self._trouble else ""
            self.troubles.append(trouble)
            if trouble == "429":
                return failure(429, "Slow down.", {"Retry-After": "0.05"})
            if trouble == "overloaded":
                return streamed([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}])
            made = self._generate(request, rng, trouble)
            self.bill += price_of(made, api)
        events = EVENTS[api](made)
        if trouble == "hang up":
            return HANG_UP
        if trouble == "torn":
            events = events[: rng.randrange(len(events) - (api == "messages"))]
        if trouble == "late 429":
            events = [*events[:2], {"error": {"code": 429, "message": "Rate limit exceeded upstream"}}]
        pause = self._timeout * 1.2 if trouble == "silent" else self._slow * rng.random()
        return streamed(events, pause)

    def _generate(self, request, rng, trouble):
        text = "And so on. " * 1500 if trouble == "repetition" else reply(len(self.troubles) + 1)
        prompt = len((request.system + request.user).encode()) // rng.choice([1, 3, 4])
        written = rng.choice([0, prompt])
        wanted = len(text) // 4 + round(self._thinking * rng.lognormvariate(0, 0.5))
        output = min(wanted, request.limit or wanted)
        ending = "length" if output < wanted else trouble if trouble in ("refusal", "interrupted") else "stop"
        read = rng.randint(0, prompt - written)
        return Generation(text, prompt, output, read, written, ending, rng.random() < self._dear_share)

"""A scripted model behind a real HTTP server on loopback.

    with ModelServer(lambda request: "a reply") as server:
        ...  # use server.url as the base URL, then look at server.requests

`respond` runs in a thread of its own for each connection, so it may sleep or block.
"""

import contextlib
import json
import socket
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer


@dataclass
class Received:
    path: str
    headers: dict  # with names in lower case
    body: dict

    def _text(self, *roles):
        messages = self.body.get("messages") or self.body["input"]
        return "\n".join(_joined(message["content"]) for message in messages if message["role"] in roles)

    @property
    def system(self):
        return _joined(self.body.get("system") or self.body.get("instructions") or self._text("system", "developer"))

    @property
    def user(self):
        return self._text("user")

    @property
    def limit(self):
        fields = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next((self.body[name] for name in fields if name in self.body), None)


def _joined(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


@dataclass
class Response:
    """A body is JSON data, text, bytes, or an iterator of bytes that is sent piece by piece."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


HANG_UP = Response(0)
"""Close the connection without answering."""


def completion(text, finish="stop", usage=(10, 5), **message):
    """A chat completion. `usage` is (input, output), the raw usage object, or None."""
    if isinstance(usage, tuple):
        usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    return Response(200, {"choices": [choice], "usage": usage})


def failure(status, message, headers=None, **fields):
    """An error as OpenAI shapes it."""
    return Response(status, {"error": {"message": message, **fields}}, headers or {})


def stream(*events):
    """Server-sent events, all at once."""
    body = ": ping\n\n" + "".join(f"event: e\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)
    return Response(200, body, {"Content-Type": "text/event-stream"})


def _ordinary(request, text):
    """A token is four characters, and a reply is never billed past the request's limit."""
    limit = request.limit or len(text)
    usage = (len(request.system + request.user) // 4 + 1, min(len(text) // 4 + 1, limit))
    if request.path.endswith("/chat/completions"):
        return completion(text, usage=usage)
    counts = {"input_tokens": usage[0], "output_tokens": usage[1]}
    if request.path.endswith("/responses"):
        output = [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
        return Response(200, {"status": "completed", "output": output, "usage": counts})
    content = [{"type": "text", "text": text}]
    return Response(200, {"content": content, "stop_reason": "end_turn", "usage": counts})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:  # the client was killed while sending
            self.close_connection = True
            return
        request = Received(self.path, {k.lower(): v for k, v in self.headers.items()}, json.loads(data))
        self.server.requests.append(request)
        try:
            answer = self.server.respond(request)
        except Exception as error:
            self.server.errors.append(error)
            answer = failure(400, traceback.format_exc())
        if answer is HANG_UP:
            self.close_connection = True
        else:
            self._send(_ordinary(request, answer) if isinstance(answer, str) else answer)

    def _send(self, response):
        body, headers = response.body, {}
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json"}
        if isinstance(body, str):
            body = body.encode()
        if isinstance(body, Iterator):
            headers["Connection"] = "close"
        else:
            headers["Content-Length"] = len(body)
            body = [body]
        self.send_response(response.status)
        for name, value in (headers | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in body:
            self.wfile.write(piece)
            self.wfile.flush()

    def log_message(self, *arguments):
        pass


class ModelServer(ThreadingHTTPServer):
    """An exception in `respond` is answered with a 400, and raised again on leaving the `with` block."""

    request_queue_size = 512

    def __init__(self, respond, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.respond = respond
        self.requests = []
        self.errors = []
        self.connections = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"

    def server_bind(self):
        TCPServer.server_bind(self)  # HTTPServer's own asks DNS for a name

    def process_request(self, connection, address):
        self.connections.append(connection)
        super().process_request(connection, address)

    def handle_error(self, connection, address):
        pass  # clients hang up on purpose in many tests

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self.errors:
            raise self.errors[0]

"""The HTTP server that one agent talks to. It lives only while that agent works."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import h11
import msgspec

MAX_BODY = 32 << 20
MAX_CONNECTIONS = 64
KEEP_ALIVE_SECONDS = 60.0


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"

    @classmethod
    def error(cls, status: int, message: str) -> "Response":
        """In a shape that both OpenAI's and Anthropic's clients read."""
        error = {"type": "api_error" if status >= 500 else "invalid_request_error", "message": message}
        return cls(status, msgspec.json.encode({"type": "error", "error": error}))


Handler = Callable[[str, Mapping[str, str], dict[str, Any]], Awaitable[Response]]
"""Takes a path without its `/v1`, the headers and the body."""


class Gateway:
    """It serves one request at a time, so an agent holds at most one body in the engine's memory."""

    def __init__(self, handle: Handler, tasks: asyncio.TaskGroup) -> None:
        self.token = f"evolog-{secrets.token_hex(16)}"
        self._handle, self._group = handle, tasks
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False
        self._turn = asyncio.Lock()

    def listen(self, listening: socket.socket) -> None:
        self._start(self._listen(listening))

    def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self._group.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _listen(self, listening: socket.socket) -> None:
        server = await asyncio.start_server(self._accept, sock=listening)
        try:
            await asyncio.Future()
        finally:
            server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._closed or len(self._tasks) > MAX_CONNECTIONS:
            writer.close()
        else:
            self._start(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = _Client(reader, writer)
        try:
            with suppress(h11.RemoteProtocolError, ConnectionError):
                request = await client.receive()
                if isinstance(request, h11.Request):
                    await self._respond(client, request)
                    await writer.drain()
        finally:
            writer.close()

    async def _respond(self, client: "_Client", request: h11.Request) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        given = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(given.encode(), self.token.encode()):
            return client.send(Response.error(401, "The key is not this agent's."))
        async with self._turn:
            data = await client.body()
            if len(data) > MAX_BODY:
                return client.send(Response.error(413, f"The request is larger than {MAX_BODY >> 20} MB."))
            try:
                body = msgspec.json.decode(data, type=dict[str, Any])
            except (msgspec.DecodeError, ValueError, RecursionError):
                return client.send(Response.error(404, "evolog's gateway takes only a POST of a JSON object."))
            path = request.target.decode("latin-1").partition("?")[0].removeprefix("/v1")
            answer = asyncio.ensure_future(self._handle(path, headers, body))
            try:
                while not (await asyncio.wait([answer], timeout=KEEP_ALIVE_SECONDS))[0]:
                    if body.get("stream"):
                        client.keep_alive()
            finally:
                answer.cancel()
            return client.send(answer.result())


class _Client:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._http = reader, writer, h11.Connection(h11.SERVER)

    async def receive(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._reader.read(1 << 16))
        return event

    async def body(self) -> bytearray:
        if self._http.they_are_waiting_for_100_continue:
            self._write(h11.InformationalResponse(status_code=100, headers=[]))
        data = bytearray()
        while len(data) <= MAX_BODY and isinstance(event := await self.receive(), h11.Data):
            data += event.data
        return data

    def keep_alive(self) -> None:
        """A reply is passed on only when it is whole, and a client would give up on a slow one."""
        self._begin(200, "text/event-stream")
        self._write(h11.Data(b": waiting\n\n"))

    def send(self, response: Response) -> None:
        body = response.body
        if not self._begin(response.status, response.content_type) and response.status >= 300:
            body = b"event: error\ndata: " + body.replace(b"\n", b" ") + b"\n\n"
        with suppress(h11.LocalProtocolError):  # a HEAD request takes no body
            self._write(h11.Data(body))
            self._write(h11.EndOfMessage())

    def _begin(self, status: int, content_type: str) -> bool:
        if is_first := self._http.our_state is h11.SEND_RESPONSE:
            headers = [("content-type", content_type), ("connection", "close")]
            self._write(h11.Response(status_code=status, headers=headers))
        return is_first

    def _write(self, event: h11.Event) -> None:
        self._writer.write(self._http.send(event) or b"")

"""The HTTP server that one agent talks to. It lives only while that agent works."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
from aiohttp import web

MAX_BODY = 32 << 20
MAX_CONNECTIONS = 64
KEEP_ALIVE_SECONDS = 60.0
_SILENT = logging.Logger(__name__, logging.CRITICAL)  # A malformed request must not write on the user's screen.
_T = TypeVar("_T")


class Response(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"

    @classmethod
    def error(cls, status: int, message: str) -> "Response":
        """In a shape that both OpenAI's and Anthropic's clients read."""
        error = {"type": "api_error" if status >= 500 else "invalid_request_error", "message": message}
        return cls(status, msgspec.json.encode({"type": "error", "error": error}))


Handler = Callable[[str, Mapping[str, str], dict[str, Any]], Coroutine[Any, Any, Response]]
"""Takes a path without its `/v1`, the headers and the body."""


class Gateway:
    """It serves one request at a time, so an agent holds at most one body in the engine's memory."""

    def __init__(self, handle: Handler, tasks: asyncio.TaskGroup) -> None:
        self.token = f"evolog-{secrets.token_hex(16)}"
        self._handle, self._group = handle, tasks
        self._tasks: set[asyncio.Task[Any]] = set()
        self._turn = asyncio.Lock()
        self._server = web.Server(self._serve, access_log=None, logger=_SILENT)

    def listen(self, listening: socket.socket) -> None:
        self._start(self._listen(listening))

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for connection in self._server.connections:
            connection.force_close()

    def _start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        self._tasks.add(task := self._group.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _listen(self, listening: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        with listening:
            listening.setblocking(False)
            while True:
                connection, _ = await loop.sock_accept(listening)
                if len(self._server.connections) < MAX_CONNECTIONS:
                    await loop.connect_accepted_socket(self._server, connection)
                else:
                    connection.close()

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        given = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(given.encode(errors="replace"), self.token.encode()):
            return _whole(Response.error(401, "The key is not this agent's."))
        async with self._turn:
            try:
                body = msgspec.json.decode(await request.clone(client_max_size=MAX_BODY).read(), type=dict[str, Any])
            except (msgspec.DecodeError, ValueError, RecursionError):
                return _whole(Response.error(404, "evolog's gateway takes only a POST of a JSON object."))
            answer = self._start(self._handle(request.path.removeprefix("/v1"), request.headers, body))
            stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
            # A reply is passed on only when it is whole, and a client would give up on a slow one.
            while not (await asyncio.wait([answer], timeout=KEEP_ALIVE_SECONDS))[0]:
                if body.get("stream"):
                    with suppress(ConnectionError):
                        await stream.prepare(request)
                        await stream.write(b": waiting\n\n")
        response = answer.result()
        if not stream.prepared:
            return _whole(response)
        await stream.write(response.body if response.status < 300 else b"event: error\ndata: %s\n\n" % response.body)
        return stream


def _whole(response: Response) -> web.Response:
    return web.Response(status=response.status, body=response.body, headers={"content-type": response.content_type})

"""POST JSON to one URL, from any number of calls at once."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import httpx
import msgspec

from .model import ModelError

MAX_BODY = 64 * 2**20  # a streamed reply spends some 200 bytes on each token
MOST_ITEMS = 5_000_000  # and some 15 of its commas, brackets and line ends, each an object once it is parsed
_CONNECT_TIMEOUT = 15.0
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "gzip", "User-Agent": "evolog"}


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str


class Transport:
    """Each call in flight has a client of its own, as one shared pool slows down with its size squared."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.url = url
        self._headers = _HEADERS | headers
        self._clients: list[httpx.AsyncClient] = []
        self._idle: list[httpx.AsyncClient] = []

    async def post(self, body: dict[str, Any]) -> Answer:
        try:
            client = self._idle.pop() if self._idle else self._new_client()
        except (httpx.InvalidURL, ValueError, ImportError, OSError) as error:
            advice = "Check the URL, and the HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE variables."
            raise ModelError("config", f"Cannot set up a connection to {self.url}: {error}. {advice}") from None
        try:
            async with client.stream("POST", self.url, content=msgspec.json.encode(body)) as response:
                return Answer(response.status_code, response.headers, await self._read(response))
        except (httpx.HTTPError, OSError) as error:
            raise self._unreachable(error) from None
        finally:
            self._idle.append(client)

    async def aclose(self) -> None:
        clients, self._clients, self._idle = self._clients, [], []
        await asyncio.gather(*(client.aclose() for client in clients))

    def _new_client(self) -> httpx.AsyncClient:
        client = httpx.AsyncClient(
            headers=self._headers,
            verify=_tls(),
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT),
            follow_redirects=False,
            trust_env=httpx.URL(self.url).host not in ("localhost", "127.0.0.1", "::1"),  # no proxy for these
        )
        self._clients.append(client)
        return client

    async def _read(self, response: httpx.Response) -> str:
        # Each piece is unpacked whole. Gzip makes it a thousand times larger at most, but these know no bound.
        packing = response.headers.get("content-encoding", "").lower()
        if "," in packing or packing in ("br", "zstd"):
            message = f"{self.url} packed its answer as {packing!r:.40}, and only gzip was asked for. Check any proxy."
            raise ModelError("config", message, maybe_billed=True)
        body = bytearray()
        async for piece in response.aiter_bytes():
            body += piece
            if len(body) > MAX_BODY:
                raise self._too_much(f"{MAX_BODY >> 20} MiB")
        if len(body) > MOST_ITEMS and sum(map(body.count, b"{[,\n")) > MOST_ITEMS:
            raise self._too_much(f"{MOST_ITEMS:,} items")
        return body.decode("utf-8-sig", errors="replace")

    def _too_much(self, limit: str) -> ModelError:
        return ModelError("refused", f"{self.url} sent more than {limit}. Set model.max_tokens.", maybe_billed=True)

    def _unreachable(self, error: Exception) -> ModelError:
        cause = str(error).rstrip(".") or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in cause or "WRONG_VERSION_NUMBER" in cause or "RECORD_LAYER" in cause:
            advice = "Check http against https in the URL; for a private certificate, set SSL_CERT_FILE."
            return ModelError("config", f"No secure connection to {self.url}: {cause}. {advice}")
        unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        message = f"No answer from {self.url}: {cause}. Check the URL and that the server is up."
        return ModelError("retry", message, maybe_billed=not unsent)


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()

"""POST JSON and read the answer as it comes, from any number of calls at once."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, NamedTuple

import httpx
import msgspec

from .model import ModelError

CONNECT_TIMEOUT = 15.0
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "gzip", "User-Agent": "evolog"}


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    pieces: AsyncIterator[bytes]


class Transport:
    """Each call in flight has a client of its own, as one shared pool slows down with its size squared."""

    BROKEN = (httpx.HTTPError, OSError)

    def __init__(self, headers: dict[str, str]) -> None:
        self._headers = _HEADERS | headers
        self._clients: list[httpx.AsyncClient] = []
        self._idle: list[httpx.AsyncClient] = []

    @asynccontextmanager
    async def post(self, url: str, body: dict[str, Any]) -> AsyncIterator[Answer]:
        try:
            client = self._idle.pop() if self._idle else self._new_client(url)
        except (httpx.InvalidURL, ValueError, ImportError, OSError) as error:
            advice = "Check the URL, and the HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE variables."
            raise ModelError("config", f"Cannot set up a connection to {url}: {error}. {advice}") from None
        try:
            async with client.stream("POST", url, content=msgspec.json.encode(body)) as response:
                _require_bounded(url, response.headers.get("content-encoding", "").lower())
                yield Answer(response.status_code, response.headers, response.aiter_bytes())
        except self.BROKEN as error:
            raise _unreachable(url, error) from None
        finally:
            self._idle.append(client)

    async def aclose(self) -> None:
        clients, self._clients, self._idle = self._clients, [], []
        await asyncio.gather(*(client.aclose() for client in clients))

    def _new_client(self, url: str) -> httpx.AsyncClient:
        client = httpx.AsyncClient(
            headers=self._headers,
            verify=_tls(),
            timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT),
            follow_redirects=False,
            trust_env=httpx.URL(url).host not in ("localhost", "127.0.0.1", "::1"),  # no proxy for these
        )
        self._clients.append(client)
        return client


def _require_bounded(url: str, packing: str) -> None:
    """Each piece is unpacked whole. Gzip makes it a thousand times larger at most, but these know no bound."""
    if "," in packing or packing in ("br", "zstd"):
        message = f"{url} packed its answer as {packing!r:.40}, and only gzip was asked for. Check any proxy."
        raise ModelError("config", message, maybe_billed=True)


def _unreachable(url: str, error: Exception) -> ModelError:
    cause = str(error).rstrip(".") or type(error).__name__
    unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
    if unsent and ("CERTIFICATE_VERIFY_FAILED" in cause or "WRONG_VERSION_NUMBER" in cause or "RECORD_LAYER" in cause):
        advice = "Check http against https in the URL; for a private certificate, set SSL_CERT_FILE."
        return ModelError("config", f"No secure connection to {url}: {cause}. {advice}")
    message = (
        f"No {'answer' if unsent else 'whole answer'} from {url}: {cause}. Check the URL and that the server is up."
    )
    return ModelError("retry", message, maybe_billed=not unsent)


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()

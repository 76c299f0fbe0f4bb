"""POST JSON and read the answer as it comes, from any number of calls at once."""

import os
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import certifi
import msgspec

from .model import ModelError

CONNECT_TIMEOUT = 15.0
KEEP_ALIVE = 4.0
"""Seconds. Many servers close an idle connection at 5, and a request that meets the close counts as lost."""
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "gzip", "User-Agent": "evolog"}


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    pieces: AsyncIterator[bytes]


class Transport:
    BROKEN = (aiohttp.ClientError, OSError)

    def __init__(self, headers: dict[str, str]) -> None:
        self._headers = _HEADERS | headers
        self._session: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def post(self, url: str, body: dict[str, Any]) -> AsyncIterator[Answer]:
        try:
            self._session = self._session or self._open(url)
        except (ValueError, OSError) as error:
            raise _misconfigured(url, str(error)) from None
        try:
            async with self._session.post(url, data=msgspec.json.encode(body), allow_redirects=False) as response:
                yield Answer(response.status, response.headers, response.content.iter_any())
        except self.BROKEN as error:
            raise _unreachable(url, error) from None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self, url: str) -> aiohttp.ClientSession:
        proxy, tls = _proxy_for(url), _tls() if url.startswith("https:") else True
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=KEEP_ALIVE),
            headers=self._headers,
            proxy=proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT),
            max_field_size=2**16,
        )


def _proxy_for(url: str) -> str | None:
    """Not by aiohttp's `trust_env`, which would also send the passwords in ~/.netrc."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(parts.netloc):
        return None
    if proxy.startswith("socks"):
        raise ValueError("a SOCKS proxy is not supported")
    return proxy if "://" in proxy else f"http://{proxy}"


def _misconfigured(url: str, cause: str) -> ModelError:
    advice = "Check the URL, and the HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE variables."
    return ModelError("config", f"Cannot set up a connection to {url}: {cause}. {advice}")


def _unreachable(url: str, error: Exception) -> ModelError:
    if isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):  # its text may hold a proxy's password
        return _misconfigured(url, "an address is malformed")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return ModelError("retry", f"The proxy answered {error.status} for {url}. Check HTTPS_PROXY.")
    cause = str(getattr(error, "os_error", error)).rstrip(".") or type(error).__name__
    if isinstance(error, aiohttp.ClientSSLError):
        cause = str(getattr(error, "certificate_error", cause))
        advice = "Check http against https in the URL; for a private certificate, set SSL_CERT_FILE."
        return ModelError("config", f"No secure connection to {url}: {cause}. {advice}")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return ModelError("retry", f"No answer from {url}: {cause}. Check the URL and that the server is up.")
    return ModelError("retry", f"The connection to {url} broke: {cause:.200}.", maybe_billed=True)


def _tls() -> ssl.SSLContext:
    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=file or (None if folder else certifi.where()), capath=folder or None)

"""The engine's connection to a Dask scheduler. Everything goes through it, so the workers need not be reachable."""

import asyncio
import logging
import os
import ssl
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import metadata
from typing import Any
from urllib.parse import urlsplit

from distributed import Client
from distributed.security import Security
from distributed.versions import VersionMismatchWarning

from ..errors import InputError, SetupError
from ..tasks.contract import Cluster
from .settings import scheduler_address

KNOCK_SECONDS = 10.0
ANSWER_SECONDS = 60.0
_TLS_KEYS = "--set cluster_ca=FILE --set cluster_cert=FILE --set cluster_key=FILE"


@asynccontextmanager
async def connected(cluster: Cluster, candidates_have_network: bool) -> AsyncIterator[Client]:
    address = scheduler_address(cluster)
    if candidates_have_network and not address.startswith("tls://"):
        raise InputError(
            "With --allow-network a candidate could reach the scheduler, and have it run code outside the sandbox."
            " Use a cluster with TLS."
        )
    _quieten_dask()
    security = _security(cluster, address)
    await _check_reachable(address)
    client = Client(address, asynchronous=True, set_as_default=False, security=security, timeout=KNOCK_SECONDS)
    try:
        await _handshake(client, address)
        yield client
    finally:
        with suppress(OSError):
            await client.close(timeout=1)


async def list_workers(client: Client) -> dict[str, dict[str, Any]]:
    """The workers by address."""
    try:
        if client.status != "running" or client.scheduler is None:
            raise ConnectionError
        async with asyncio.timeout(ANSWER_SECONDS):
            return dict((await client.scheduler.identity(n_workers=-1))["workers"])
    except OSError as error:
        raise SetupError("It no longer answers.") from error


def _security(cluster: Cluster, address: str) -> Security:
    """Dask's own configuration fills in what the settings leave out."""
    files = {"tls_ca_file": cluster.ca, "tls_client_cert": cluster.cert, "tls_client_key": cluster.key}
    given = {key: path for key, path in files.items() if path}
    if not address.startswith("tls://"):
        if given:
            raise InputError(f"TLS files were given, but {address} is not encrypted. Give a tls:// address.")
        return Security()
    for path in given.values():
        if not os.access(path, os.R_OK):
            raise InputError(f"Cannot read the TLS file {path}.")
    security = Security(require_encryption=True, **given)
    if not {"ca_file", "cert"} <= {key for key, path in security.get_tls_config_for_role("client").items() if path}:
        raise InputError(f"{address} needs an authority, a certificate and its key. Add {_TLS_KEYS}")
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise InputError(f"The TLS files are not PEM files that belong together: {error}") from error
    return security


async def _check_reachable(address: str) -> None:
    """Dask would go on trying a mistyped address until its time is up, and not say what is wrong."""
    parts = urlsplit(address)
    try:
        async with asyncio.timeout(KNOCK_SECONDS):
            _, writer = await asyncio.open_connection(parts.hostname, parts.port)
    except (OSError, UnicodeError) as error:
        cause = "nothing listens there" if isinstance(error, ConnectionError) else str(error) or "no answer"
        raise SetupError(f"Cannot reach a Dask scheduler at {address}: {cause}. Is it running?") from error
    writer.close()


async def _handshake(client: Client, address: str) -> None:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await client
            await client.run_on_scheduler(metadata.version, "evolog")
    except metadata.PackageNotFoundError as error:
        raise SetupError(f"The scheduler at {address} lacks evolog, and needs it to read the work.") from error
    except Exception as error:  # Whatever listens there decides what Dask's handshake raises.
        if isinstance(cause := error.__cause__ or error, ssl.SSLError):
            raise SetupError(f"TLS with {address} failed: {cause}. Check {_TLS_KEYS}") from error
        raise SetupError(
            f"{address} did not answer as a Dask scheduler. Check that this is its port and not its dashboard's,"
            " that both sides or neither use TLS, and that Dask is the same version."
        ) from error


def _quieten_dask() -> None:
    """Its lines would garble the screen, and the log has the same news."""
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", category=VersionMismatchWarning)

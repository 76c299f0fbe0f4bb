"""How a cluster changes a run's settings, and where its scheduler is."""

import json
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from ...paths import expanded
from ..errors import InputError, SetupError
from ..settings import Settings, cores
from ..tasks.contract import Cluster

DASK_PORT = 8786
_FORMS = "Give HOST:PORT, tls://HOST:PORT, or the .json file that `dask scheduler --scheduler-file` writes."


def settled(old: Settings, new: Settings, given: Collection[str], usual_python: str) -> Settings:
    """`new`, with what follows from joining or leaving a cluster. `given` has the keys that the user gave."""
    keys = {key.lower().replace("-", "_") for key in given}
    if not new.cluster:
        back_home = old.follow_cluster and "workers" not in keys
        return replace(new, follow_cluster=False, workers=cores() if back_home else new.workers)
    if "follow_cluster" not in keys:
        new = replace(new, follow_cluster="workers" not in keys and (old.follow_cluster or not old.cluster))
    if not old.cluster and "python" not in keys and new.python == usual_python:
        new = replace(new, python="")  # Nobody chose it, so each worker has its own.
    if new.python.startswith(".") or ("/" in new.python and not new.python.startswith("~")):
        new = replace(new, python=str(Path(new.python).absolute()))
    address = (new.cluster or "").strip()
    return replace(
        new,
        cluster=_absolute(address) if _is_file(address) else _address(address, secure=bool(new.cluster_cert)),
        cluster_ca=_absolute(new.cluster_ca),
        cluster_cert=_absolute(new.cluster_cert),
        cluster_key=_absolute(new.cluster_key),
    )


def cluster_of(settings: Settings) -> Cluster | None:
    if not settings.cluster:
        return None
    files = settings.cluster_ca, settings.cluster_cert, settings.cluster_key
    return Cluster(settings.cluster, *files, patience=settings.cluster_patience)


def scheduler_address(cluster: Cluster) -> str:
    """A scheduler's file is read each time, since one that starts again may have another port."""
    address = _address_in(Path(cluster.address)) if _is_file(cluster.address) else cluster.address
    return _address(address, secure=bool(cluster.cert))


def _address_in(path: Path) -> str:
    try:
        return str(json.loads(path.read_bytes())["address"])
    except OSError as error:
        raise SetupError(f"Cannot read the scheduler's file {path}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError) as error:
        raise SetupError(f"{path} is not a file that a Dask scheduler wrote.") from error


def _address(given: str, secure: bool) -> str:
    try:
        parts = urlsplit(given if "://" in given else f"{'tls' if secure else 'tcp'}://{given}")
        port = parts.port or DASK_PORT
    except ValueError as error:
        raise InputError(f"--cluster is not an address: {error}. {_FORMS}") from None
    host = parts.hostname or ""
    if parts.scheme not in ("tcp", "tls") or "@" in parts.netloc or parts.path.strip("/") or len(host.split()) != 1:
        raise InputError(f"--cluster is not the address of a Dask scheduler. {_FORMS}")
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _is_file(address: str) -> bool:
    return address.lower().endswith(".json")


def _absolute(path: str | None) -> str | None:
    return path and str(expanded(path).absolute())

"""The choice between this machine and a cluster. Dask is imported only for the latter."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec

from ...eventlog import events as ev
from ..errors import SetupError
from ..tasks import evaluators
from ..tasks.contract import Evaluator, Host


def open_evaluator(
    task: ev.Task, read: Callable[[ev.TextId], bytes], host: Host
) -> AbstractAsyncContextManager[Evaluator]:
    if host.cluster is None:
        return evaluators.open_evaluator(task, read, host)
    if find_spec("distributed") is None:
        raise SetupError("--cluster needs Dask. Install evolog with its `cluster` extra, here and on the workers.")
    from .evaluator import open_cluster

    return open_cluster(task, read, host, host.cluster)

"""The choice between this machine and a cluster. Dask is imported only for the latter."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from importlib.util import find_spec

from ...eventlog import events as ev
from ..errors import SetupError
from ..tasks import evaluators
from ..tasks.contract import Evaluator, Host, Reporter


def open_evaluator(
    task: ev.Task, read: Callable[[ev.TextId], bytes], host: Host
) -> AbstractAsyncContextManager[Evaluator]:
    if host.cluster is None:
        return evaluators.open_evaluator(task, read, host)
    if find_spec("distributed") is None:
        raise SetupError("--cluster needs Dask. Install evolog with its `cluster` extra, here and on the workers.")
    from .evaluator import open_cluster

    return open_cluster(task, read, host, host.cluster)


def reporting(evaluator: Evaluator, post: Callable[[ev.Event], None]) -> AbstractContextManager[None]:
    """Pass on a cluster's news. This machine has none."""
    return evaluator.reporting(post) if isinstance(evaluator, Reporter) else nullcontext()


def on_waiting(evaluator: Evaluator, tell: Callable[[str], None]) -> AbstractContextManager[None]:
    """Say what evaluations wait for, whenever a cluster has no slot."""

    def post(event: ev.Event) -> None:
        if isinstance(event, ev.ClusterChanged) and event.waiting:
            tell(event.waiting)

    return reporting(evaluator, post)

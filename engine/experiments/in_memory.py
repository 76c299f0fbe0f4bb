"""The loop, for work that is no run of its own: its events are folded and then forgotten."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from random import Random
from typing import Any

from ...eventlog import events as ev
from ...eventlog.reader import END, Log
from ...eventlog.records import Record
from ...eventlog.writer import Writer
from ..errors import SetupError
from ..loop.engine import Engine
from ..loop.fold import Fold
from ..loop.snapshots import Snapshots
from ..models.retry import RetryingModel
from ..policies.policy import Policy
from ..policies.search.method import SearchMethod
from ..state.state import State
from ..tasks.contract import Outcome, Trial


class NoSearch(SearchMethod):
    def choose(self, run: State, rng: Random) -> None:
        return None


class NoEvaluator:
    @property
    def sandbox(self) -> dict[str, Any]:
        return {}

    async def evaluate(self, trial: Trial) -> Outcome:
        raise SetupError("There is no task here to evaluate a program on.")

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        return None, "There is no sandbox here."


def engine_in_memory(
    log: Log, run: State, policies: dict[str, Policy], models: Mapping[str, RetryingModel], evaluator: NoEvaluator
) -> Engine:
    """It reads the texts of `log`, and writes nothing to it."""
    return Engine(_NoWriter(log), Fold(run, policies, {}), _NoSnapshots(), models, evaluator)


class _NoWriter(Writer):
    def __init__(self, log: Log) -> None:
        self.path, self.connection, self.texts, self._seq = log.path, log.connection, log.texts, 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        yield

    def append(self, run: str, event: ev.Event, *, at: float | None = None) -> Record:
        self._seq += 1
        return Record(self._seq, 0.0, event)

    def records(self, run: str, after: int = 0, until: int = END, types: Collection[str] = ()) -> Iterator[Record]:
        return iter(())

    def span(self, run: str) -> tuple[int, int]:
        return 0, self._seq


class _NoSnapshots(Snapshots):
    def __init__(self) -> None:
        pass

    def save(self, log: Writer, fold: Fold) -> None:
        pass

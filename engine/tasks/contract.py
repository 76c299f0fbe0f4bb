"""What the engine asks of a task, whatever its format."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from ...eventlog.events.base import Event, TextId
from ...eventlog.events.task import Task


@dataclass(frozen=True)
class LoadedTask:
    task: Task
    contents: dict[TextId, bytes]
    """Every text that `task` refers to."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Run settings that the task suggests, by their `--set` keys. The user's own win."""
    notes: list[str] = field(default_factory=list)
    """Things to tell the user once, such as which keys of a config have no effect."""


@dataclass(frozen=True)
class Cluster:
    address: str
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    patience: float = 300.0
    """Seconds to wait for a lost scheduler, or for a worker that does not refuse the task."""


@dataclass(frozen=True)
class Host:
    """What the user, and never the task, has decided about where candidates run."""

    python: str
    sandbox: str = "auto"
    workers: int = 1
    allow_read: tuple[str, ...] = ()
    allow_env: tuple[str, ...] = ()
    allow_network: bool = False
    cluster: Cluster | None = None
    private: tuple[str, ...] = ()
    """Folders that stay closed to jobs even where they lie within `allow_read`."""


@dataclass(frozen=True)
class Outcome:
    status: Literal["scored", "invalid", "crashed", "timeout", "out_of_memory"]
    score: float | None = None
    """Finite, and present exactly when the status is `scored`."""
    metrics: dict[str, float] = field(default_factory=dict)
    cases: tuple[float | None, ...] = ()
    """A score for each of the task's cases, with None for those not run."""
    feedback: str = ""
    """What the checker has to say, or why the candidate failed. It goes into prompts."""
    output: str = ""
    picture: str = ""
    """A small drawing of the result, as JSON."""
    stage: int = 0
    """How many of the task's stages have been run."""
    fault: str = ""
    """Why the checker or the environment may be to blame. On the initial program this stops the run."""
    hidden: dict[str, float] = field(default_factory=dict)
    """Scores on held-out data. They are logged, and reach no prompt or policy."""
    seconds: float | None = field(default=None, compare=False)
    """How long it took, without waits for a GPU, a worker or a processor."""
    pairs: tuple[tuple[float, float], ...] = ()
    """Seconds of the original and of the candidate, where evolog timed them."""
    warnings: dict[str, str] = field(default_factory=dict)
    """For the user, by topic. They reach no prompt."""
    unread: bool = False
    """For a trial that watches: no job opened the program's files."""
    concealed: tuple[str, ...] = ()
    """For a trial that watches: what the task's code names, and this machine has, but jobs cannot read."""


class Tracker(Protocol):
    """Hears where on a cluster an evaluation is."""

    def placed(self, worker: str) -> None: ...

    def lost(self, worker: str, cause: str) -> None: ...


@dataclass(frozen=True)
class Trial:
    """One evaluation of one program."""

    code: str
    seed: int
    cases: tuple[int, ...] | None = None
    """Run only these cases. The score is then over the cases run so far."""
    stage: int | None = None
    """Stop once this many stages have run."""
    earlier: Outcome | None = None
    """A partial outcome of the same program: its work is not done again, and is merged into the result."""
    purpose: Literal["first", "confirmation", "final"] = "first"
    """Why it is measured. After the first time, the program is known to have scored."""
    best_score: float | None = None
    best_code: str | None = None
    """Those of the program that it must beat, if that is another."""
    gpu: int | None = None
    """The device that is held for it, where others than its evaluator use the devices too."""
    watch: bool = False
    """Find out what the evaluation reads."""
    tracker: Tracker | None = field(default=None, compare=False, repr=False)


class Evaluator(Protocol):
    @property
    def sandbox(self) -> dict[str, Any]:
        """A description of the isolation in use, for the log."""

    async def evaluate(self, trial: Trial) -> Outcome:
        """Raises `SetupError` if the sandbox itself fails. Cancelling it ends the candidate."""

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        """Call a function of untrusted Python that sees nothing of the task. Returns (value, error)."""


@runtime_checkable
class Reporter(Protocol):
    """An evaluator with news of its own for the log."""

    def reporting(self, post: Callable[[Event], None]) -> AbstractContextManager[None]:
        """Post how things stand, and then each change, for as long as the context lasts."""

"""What the engine and a worker say to each other. A worker's answers are JSON, checked as they are read."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from ...eventlog import events as ev
from ..tasks.contract import Host

GPU = "GPU"
"""The name of the Dask resource."""
_ROOT = Path(__file__).resolve().parents[2]
_SCORING_CODE = ("sandbox", "engine/tasks", "engine/cluster")

T = TypeVar("T")
Chunk = tuple[str, bytes, bool]
"""A file's SHA-256, its next bytes, and whether they are its last."""


@dataclass(frozen=True)
class Order:
    """All that a worker is told of a run. It has nothing of the models or of the engine's environment."""

    task: ev.Task
    host: Host
    texts: dict[ev.TextId, str]
    """The SHA-256 of each text that evaluations need."""
    imports: list[str]
    """Modules without which the task cannot be scored."""


@dataclass(frozen=True)
class Opened:
    sandbox: dict[str, Any]
    modules: list[str]
    """Those that the task's Python can import there."""


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T | None = None
    refusal: str = ""
    """Why this worker cannot do the task's work."""
    gone: bool = False
    """The worker no longer has the task open, as after a restart."""


def encode(answer: Answer[Any]) -> str:
    """Python's own JSON, which keeps the NaN and the halves of surrogate pairs that a candidate may produce."""
    return json.dumps(answer, default=vars)


def decode(text: str, kind: Any) -> Answer[Any]:
    try:
        answer: Answer[Any] = msgspec.convert(json.loads(text), Answer[kind])
    except (TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        return Answer(refusal=f"It sent a malformed answer: {error}.")
    return answer


@cache
def build() -> str:
    """The version, and a hash of the code that scores candidates, since two commits may share a version."""
    digest = hashlib.sha256()
    for path in sorted(path for folder in _SCORING_CODE for path in (_ROOT / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    return f"{metadata.version('evolog')}+{digest.hexdigest()[:8]}"

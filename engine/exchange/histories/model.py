"""A run as another tool recorded it. Every source is read into this, and every history is written from it."""

import sys
from typing import Annotated

import msgspec
from msgspec import Meta

from ....eventlog.events import Direction, Status, Tags
from ....eventlog.texts import text_id

Id = int | str
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Time = Annotated[float, Meta(ge=0, le=1e11)]


class Details(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What is known of a candidate beyond the fields that every history has."""

    status: Status | None = None
    operator: str | None = None
    model: str | None = None
    mates: tuple[Id, ...] = ()
    """Its parents after the first."""
    context: tuple[Id, ...] = ()
    time: Time | None = None
    """When it got its verdict."""
    seconds: Amount | None = None
    spread: Annotated[float, Meta(ge=0, le=sys.float_info.max)] | None = None
    new_best: bool | None = None
    """Whether it became the best, where its score says otherwise, as a noisy one can."""
    metrics: dict[str, float] = {}
    hidden: dict[str, float] = {}
    plan: str = ""
    feedback: str = ""
    output: str = ""
    tags: Tags = {}


class Call(msgspec.Struct, frozen=True, kw_only=True):
    system: str = ""
    user: str = ""
    reply: str = ""
    reasoning: str = ""
    seconds: float = 0.0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Entry(msgspec.Struct, frozen=True):
    """A candidate. Any id that it names belongs to an earlier entry."""

    id: Id
    parent: Id | None
    score: float | None
    cases: tuple[float | None, ...] = ()
    code: str | None = None
    details: Details = Details()
    calls: tuple[Call, ...] = ()


class Header(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What is constant in a run."""

    task: str | None = None
    generator: str | None = None
    search: str | None = None
    direction: Direction = "maximize"
    max_score: float | None = None


class TaskInfo(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What is known of a run's task beyond its header. A task's `spec` has these under the same names."""

    programs: tuple[str, ...] = ()
    """The names of the files that make up a candidate."""
    self_reported: bool = False


class RunHistory(msgspec.Struct):
    name: str
    header: Header
    entries: list[Entry]
    task_info: TaskInfo = TaskInfo()

    def digest(self) -> str:
        """Equal for two recordings of the same candidates, whatever details either has."""
        fields = [(str(each.id), str(each.parent), each.score, each.cases, each.code) for each in self.entries]
        return text_id(msgspec.msgpack.encode(fields))


class Source(msgspec.Struct):
    """All that a source holds."""

    format: str
    runs: list[RunHistory]
    notes: list[str] = []

"""A study: repeated runs of a grid of configurations. Its events belong to no run."""

from typing import Any, Literal

from .base import Event, Part
from .task import Task


class Cell(Part, frozen=True):
    task: int
    """An index into the study's tasks."""
    settings: dict[str, Any]
    """Those of each of its runs, but for the seed, from which theirs are drawn."""


class StudyPlanned(Event, frozen=True):
    study: str
    tasks: tuple[Task, ...]
    cells: tuple[Cell, ...]


class StudyStarted(Event, frozen=True):
    """A process took up the study, at first or again."""

    study: str
    repeats: int
    max_repeats: int
    workers: int
    """0 for as many as there are: this machine's cores, or the cluster's slots."""
    model_calls: int | None = None
    max_cost: float | None = None
    """For all its runs together."""


class StudyExtended(Event, frozen=True):
    """A cell's scores fall into basins, and some basin has too few runs."""

    study: str
    cell: int
    repeats: int
    """The new total."""
    reason: str


class StudyEnded(Event, frozen=True):
    study: str
    status: Literal["finished", "stopped", "failed", "interrupted"]
    reason: str

"""The task of a run, recorded whole so that the run does not depend on the folder it came from."""

from typing import Any, Literal

from .base import Part, TextId

Direction = Literal["maximize", "minimize"]


class DataFile(Part, frozen=True):
    """A file that is too large or too private for the log, held by reference."""

    sha256: str
    size: int


class Task(Part, frozen=True, kw_only=True):
    name: str
    format: str
    """How it is evaluated: `native`, `openevolve` and so on, or `imported` if it cannot be."""
    fingerprint: str
    """Hash of all that the checker can read. Scores compare only under one fingerprint."""
    description: str = ""
    direction: Direction = "maximize"
    max_score: float | None = None
    """The best possible score, in the task's direction."""
    baseline: float | None = None
    """The initial program's score, where scores are relative to it and so it is known exactly."""
    language: str = "python"
    program: str = "program.py"
    """The file name that a candidate takes."""
    initial: TextId | None = None
    source: str = ""
    """The folder that it was read from, or a bundled task's name."""
    files: dict[str, TextId] = {}
    data: dict[str, DataFile] = {}
    links: dict[str, str] = {}
    executables: tuple[str, ...] = ()
    empty_folders: tuple[str, ...] = ()
    allowed: dict[str, str] = {}
    """A hash of each path outside the task that the user let it read."""
    templates: dict[str, TextId] = {}
    """Prompt templates that replace evolog's own, by name."""
    cases: int = 0
    """How many separately scored cases an evaluation has."""
    stages: int = 0
    """How many cascade stages or fidelities it has. The last gives the real score."""
    noisy: bool = False
    spec: dict[str, Any] = {}
    """Whatever else its format needs, limits included."""

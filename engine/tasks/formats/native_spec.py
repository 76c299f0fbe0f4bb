"""The keys of task.toml. docs/tasks.md explains each."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta

from ...programs.languages import language_of
from ..spec import Score, Spec

MAX_CASES = 10_000


class NativeSpec(Spec, frozen=True):
    program: str | Annotated[tuple[str, ...], Meta(min_length=1)] = "program.py"
    checker: str = "checker.py"
    readable: tuple[str, ...] = ()
    """The task's files that a candidate may read. It sees no others."""

    entry: str = ""
    """The function to call, as `NAME` in the program or `FILE:NAME`."""
    build: str = ""
    run: str = ""
    answer: str = ""
    """The file in which the candidate leaves its answer, if it neither returns nor prints it."""

    cases: Annotated[int, Meta(ge=0, le=MAX_CASES)] = 0
    inputs: tuple[str, ...] = ()
    """Files, one a case, whose text the candidate is given."""
    failed_score: Score | None = None
    """What a case scores if the candidate fails on it. Without it, the whole candidate fails."""
    parameters: dict[str, Any] = {}
    fidelities: tuple[dict[str, Any], ...] = ()
    """Cheaper values of the parameters, cheapest first."""

    holdout: tuple[str, ...] = ()
    """Files that only the checker's `holdout` function may read."""
    unreadable: tuple[str, ...] = ()
    """Paths within the installed packages that no job may read."""
    timed: bool = False
    """The score is the speed-up over the initial program, and the checker only validates."""
    self_reported: bool = False
    interactive: bool = False
    """The checker is a C++ interactor, which talks to the candidate through pipes."""
    testlib: str = ""
    """Where testlib.h is, if not in the task's folder or in a Frontier-CS checkout around it."""

    unscored: ClassVar[tuple[str, ...]] = (*Spec.unscored, "program", "fidelities", "holdout", "unreadable", "testlib")

    def scoring(self) -> dict[str, Any]:
        """`failed_score` turns the limits into scores."""
        limits = (self.limits.seconds, self.limits.cpu_seconds, self.limits.memory_mb)
        return super().scoring() | ({} if self.failed_score is None else {"limits": limits})

    @property
    def has_cpp_checker(self) -> bool:
        return language_of(self.checker) == "cpp"

    @property
    def programs(self) -> tuple[str, ...]:
        return (self.program,) if isinstance(self.program, str) else self.program

    @property
    def entry_file(self) -> str:
        return self.entry.rpartition(":")[0] or self.programs[0]

    @property
    def entry_function(self) -> str:
        return self.entry.rpartition(":")[2]

    def parameters_at(self, stage: int) -> dict[str, Any]:
        """Stages count from 1, and the one after the last fidelity is the real task."""
        return self.parameters | (self.fidelities[stage - 1] if 0 < stage <= len(self.fidelities) else {})

"""The settings of a repository task."""

from typing import ClassVar

from ..spec import Limits, Spec

FORMAT = "repository"
OPTIONS = ("targets", "build", "test", "bench", "holdout", "metric", "goal")
"""The settings that have an option of their own."""


class RepositorySpec(Spec, frozen=True):
    targets: tuple[str, ...] = ()
    """What may change, each as `FILE` or `FILE::NAME`."""
    build: str = ""
    test: str = ""
    bench: str = ""
    holdout: str = ""
    metric: str = ""
    """The name of the figure that the benchmark prints. Without one, the benchmark is timed."""
    goal: str = ""
    compare: bool = True
    """Whether output and calls must match the original's. Where several answers are right, only tests can judge."""
    allow_caching: bool = False
    """Whether a candidate may gain by remembering results, where the benchmark repeats its inputs."""
    limits: Limits = Limits(seconds=4 * 3600, memory_mb=65536, processes=1024, output_kb=32, disk_mb=16384)
    """Those of the original. A candidate's time limit follows from how long the original takes."""

    unscored: ClassVar[tuple[str, ...]] = (*Spec.unscored, "goal")

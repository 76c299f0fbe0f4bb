"""Whether what a search method adds depends on the generator."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .ranks import RESAMPLES, Sample

Layout = Mapping[tuple[str, str], Sample]
"""One task's results by generator and method. Cells may be missing, and of any size."""


def interaction(layouts: Sequence[Layout]) -> tuple[float, float] | None:
    """The F statistic of the interaction, averaged over tasks, and its p-value. None if no layout can show one.

    What is left after the two main effects is permuted within each generator (Freedman and Lane), so one generator's
    runs may scatter more than another's.
    """
    rng = np.random.default_rng(0)
    statistics = [each for layout in layouts if (each := _permuted_f(layout, rng)) is not None]
    if not statistics:
        return None
    mean = np.mean(statistics, axis=0)
    return float(mean[0]), float(np.mean(mean >= mean[0] * (1 - 1e-9)))


def _permuted_f(layout: Layout, rng: np.random.Generator) -> NDArray[np.float64] | None:
    """The observed statistic first, and then that of each permutation."""
    generators, methods = (np.array([key[side] for key, runs in layout.items() for _ in runs]) for side in (0, 1))
    cells = _indicators(np.array([number for number, runs in enumerate(layout.values()) for _ in runs]))
    additive = np.hstack([_indicators(generators), _indicators(methods)])
    between, within = len(layout) - int(np.linalg.matrix_rank(additive)), len(generators) - len(layout)
    if between < 1 or within < len(layout):
        return None
    residuals = _residuals(additive, _scaled(np.concatenate(list(layout.values())))[:, None])
    dealt = np.repeat(residuals, RESAMPLES + 1, axis=1)
    for generator in np.unique(generators):
        dealt[generators == generator, 1:] = rng.permuted(dealt[generators == generator, 1:], axis=0)
    unexplained, error = ((_residuals(design, dealt) ** 2).sum(axis=0) for design in (additive, cells))
    explained = np.where(unexplained - error > 1e-12, unexplained - error, 0.0)
    return np.asarray(explained / between / (np.maximum(error, 1e-12) / within))


def _scaled(merits: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 0 to 1. A run with no score counts as the worst that has one."""
    halves = merits[np.isfinite(merits)] / 2
    if not halves.size or halves.min() == halves.max():
        return np.isfinite(merits).astype(float)
    return np.asarray((np.maximum(merits / 2, halves.min()) - halves.min()) / (halves.max() - halves.min()))


def _indicators(labels: NDArray[np.generic]) -> NDArray[np.float64]:
    return np.asarray(labels[:, None] == np.unique(labels), dtype=float)


def _residuals(design: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(values - design @ (np.linalg.pinv(design, 1e-10) @ values))

"""Whether what a search method adds depends on the generator."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .ranks import RESAMPLES, Sample

Layout = Mapping[tuple[str, str], Sample]
"""One task's results by generator and method. Cells may be missing, and of any size."""
_BATCH = 500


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
    sizes = np.array([len(runs) for runs in layout.values()])
    if (within := int(sizes.sum()) - len(layout)) < len(layout):
        return None
    generators, methods = (np.array([key[side] for key in layout]) for side in (0, 1))
    weights, starts = np.sqrt(sizes)[:, None], np.cumsum(sizes) - sizes
    additive = weights * np.hstack([_indicators(generators), _indicators(methods)])
    if (between := len(layout) - int(np.linalg.matrix_rank(additive))) < 1:
        return None
    fit = additive @ np.linalg.pinv(additive, 1e-10)

    def statistic(columns: NDArray[np.float64]) -> NDArray[np.float64]:
        means = np.add.reduceat(columns, starts) / weights  # Each times its weight.
        explained = ((means - fit @ means) ** 2).sum(axis=0)
        error = (columns**2).sum(axis=0) - (means**2).sum(axis=0)
        return np.asarray(np.where(explained > 1e-12, explained, 0.0) / between / (np.maximum(error, 1e-12) / within))

    values = _scaled(np.concatenate(list(layout.values())))[:, None]
    residuals = values - np.repeat(fit @ (np.add.reduceat(values, starts) / weights) / weights, sizes, axis=0)
    found = [statistic(residuals)]
    by_generator = [np.flatnonzero(np.repeat(generators == each, sizes)) for each in np.unique(generators)]
    for _ in range(RESAMPLES // _BATCH):
        dealt = np.repeat(residuals, _BATCH, axis=1)
        for rows in by_generator:
            dealt[rows] = rng.permuted(dealt[rows], axis=0)
        found.append(statistic(dealt))
    return np.concatenate(found)


def _scaled(merits: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 0 to 1. A run with no score counts as the worst that has one."""
    scored = merits[np.isfinite(merits)]
    if not scored.size or scored.min() == scored.max():
        return np.isfinite(merits).astype(float)
    return np.asarray((np.maximum(merits, scored.min()) - scored.min()) / (scored.max() - scored.min()))


def _indicators(labels: NDArray[np.generic]) -> NDArray[np.float64]:
    return np.asarray(labels[:, None] == np.unique(labels), dtype=float)

"""A forecast of the mean of all cases from some of them, and the order in which cases tell the most.

A candidate's case scores are modelled as a Gaussian process over the cases, around an earlier candidate's. Its
covariance is learnt from the run's full evaluations, and its overall scale from the candidate's own scores, since
one edit changes next to nothing and another everything.

Decisions must come out the same on any machine, so no choice here turns on the last digits of a float. BLAS is
left alone: on matrices this small, its threads cost more than they give.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

DECAY = 0.9
"""The weight of an evaluation against the one after it."""
REACH = 0.45
"""How far apart, in mean distances between cases, two cases' histories are when their correlation is 1/e."""
NEIGHBOURS = 0.1
"""The same for cases that pool their variances."""
NOISE = 0.1
"""The variance that a case shares with no other."""
FLOOR = 1.0
"""Evaluations' worth of belief that all cases vary alike, so that none counts as fixed."""
TEMPER = 0.35
"""The power that turns a case's variance into its spread. It is under a half, since few scores tell little."""
DOUBT = 4.0
"""Cases' worth of an edit's variance that the model is taken to know nothing of, such as a gain where none was."""
PRIOR = 8.0
"""Cases' worth of belief that an edit is as large as the earlier ones."""
LAST_LOOK = 0.9
"""The share of the cases beyond which stopping saves too little."""


class Model(NamedTuple):
    covariance: Vector
    """Up to the scale of an edit."""
    scale: float
    confidence: float
    unit: float
    """What scores are divided by, so that their squares neither overflow nor vanish."""


class Design(NamedTuple):
    """The covariance's Cholesky factor, pivoted on the cases in `order`."""

    order: tuple[int, ...]
    factor: Vector
    loadings: Vector
    """What each case's surprise adds to the mean."""
    variances: Vector
    """Of the mean, after each case."""


class Forecast(NamedTuple):
    mean: float
    error: float
    freedom: float
    """Degrees of freedom of `error`."""
    upcoming: tuple[int, ...]
    """The most telling of the other cases first."""


def forecast(rows: tuple[bytes, ...], best: bytes, anchor: bytes, seen: dict[int, float]) -> Forecast:
    """`rows` are full evaluations, oldest first. The candidate descends from `anchor`, and has the scores `seen`."""
    model, design, count = _fit(rows, best), _design(rows, best, ()), len(seen)
    if seen.keys() != set(design.order[:count]):  # The model has changed since the candidate's first cases.
        design = _design(rows, best, tuple(sorted(seen)))
    start, upcoming = np.frombuffer(anchor) / model.unit, design.order[count:]
    changes = [seen[case] / model.unit - float(start[case]) for case in design.order[:count]]
    if not changes or not max(map(abs, changes)) < 1e100:
        return Forecast(0.0, math.inf, 1.0, upcoming)
    explained, mean, squares = np.zeros(len(start)), float(start.mean()), 0.0
    for step, (case, change) in enumerate(zip(design.order, changes, strict=False)):
        surprise = float((change - explained[case]) / design.factor[step, case])
        explained += surprise * design.factor[step]
        mean += surprise * float(design.loadings[step])
        squares += surprise * surprise
    freedom = model.confidence + count
    modelled = (model.confidence * model.scale**2 + squares) / freedom * design.variances[count - 1]
    sampled = math.fsum(change * change for change in changes) / count * (1 / count - 1 / len(start))
    error = math.sqrt(modelled + min(1.0, DOUBT / len(start)) * sampled)
    return Forecast(mean * model.unit, error * model.unit, freedom, upcoming)


@lru_cache(maxsize=4)
def _fit(rows: tuple[bytes, ...], best: bytes) -> Model:
    scores = np.array([np.frombuffer(row) for row in rows])
    unit = float(np.abs(scores).max()) or 1.0
    scores, leader = scores / unit, np.frombuffer(best) / unit
    weights = DECAY ** np.arange(len(rows))[::-1]
    distances = _distances(scores * np.sqrt(weights)[:, None])
    covariance = np.exp(-distances / REACH) + NOISE * np.eye(len(leader))

    edits = scores - leader
    sizes = np.sqrt((edits**2).mean(axis=1))
    real = sizes > 1e-12
    weights, evidence, scale = weights[real], float(weights[real].sum()), 0.0
    if evidence:
        shapes = edits[real] / sizes[real, None]
        scale = math.exp((weights * np.log(sizes[real])).sum() / evidence)
        sample = np.einsum("ki,kj->ij", shapes * (weights / evidence)[:, None], shapes)
        own, near = np.diag(sample), np.exp(-distances / NEIGHBOURS)
        pooled = (near * own).sum(axis=1) / near.sum(axis=1)
        spread = (evidence * own + math.sqrt(evidence) * pooled + FLOOR) ** TEMPER
        covariance *= np.outer(spread, spread) / (spread**2).mean()
        covariance += sample * evidence / (evidence + 2)
    return Model(covariance / np.diag(covariance).mean(), scale, PRIOR * min(1.0, evidence), unit)


def _distances(scores: Vector) -> Vector:
    """Between the cases' histories. On whole numbers the sums are exact, so equal cases are 0 apart anywhere."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    widest = np.abs(scores).max()
    if widest < 1e-12:
        return 1e9 * (1 - np.eye(scores.shape[1]))  # Nothing tells the cases apart, so nothing ties them together.
    grid = np.rint(scores / widest * 2**20)
    products = np.einsum("ki,kj->ij", grid, grid)
    squares = np.add.outer(np.diag(products), np.diag(products)) - 2 * products
    distances: Vector = np.sqrt(squares / squares.mean())
    return distances


@lru_cache(maxsize=8)
def _design(rows: tuple[bytes, ...], best: bytes, first: tuple[int, ...]) -> Design:
    """After `first`, always the case that takes the most from the variance of the mean."""
    covariance = _fit(rows, best).covariance
    size = len(covariance)
    steps = max(len(first), int(size * LAST_LOOK))
    left, with_mean = np.diag(covariance).copy(), covariance.mean(axis=1)
    whole = with_mean.mean()
    preference = 1 - 1e-7 * np.arange(size)  # Equal cases are taken in order, whatever rounding has made of them.
    order, factor, loadings = list(first), np.zeros((steps, size)), np.zeros(steps)
    for step in range(steps):
        if step == len(order):
            order.append(int(((with_mean**2 + 1e-18) / left * preference).argmax()))
        case = order[step]
        root = math.sqrt(left[case])
        factor[step] = (covariance[case] - np.einsum("k,kj->j", factor[:step, case], factor[:step])) / root
        loadings[step] = with_mean[case] / root
        with_mean -= loadings[step] * factor[step]
        left -= factor[step] ** 2
        left[case] = math.inf
    return Design(tuple(order), factor, loadings, np.maximum(whole - np.cumsum(loadings**2), 1e-12))

"""The next values to try, as a pure function of the results so far.

The search is run again from its start each time, and stops at the first point that has no result yet. So it keeps no
state, and a replay finds the same points.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

STEP = 0.2
"""How far each constant is first moved. It is a factor's logarithm, and changes any whole number from 3 up."""
BOUND = 7.0
MAX_JOINT = 8
"""Constants that are tuned together. With more, Nelder and Mead's method needs more tries than it gets."""

Point = list[float]
Loss = Callable[[Point], float]
"""Lower is better, and a failure is infinite."""


class UntriedError(Exception):
    """A `Loss` raises this for a point that has no result."""


class Probe(NamedTuple):
    promise: float
    """What the constant has gained, or should gain."""
    constant: int
    step: float


def minimize(loss: Loss, order: Sequence[int], tolerance: float) -> None:
    """Move each constant alone, in that order, and then the most promising ones together."""
    point, probes = [0.0] * len(order), []
    for constant in order:
        before = loss(point)
        if probe := _probe(loss, point, constant, tolerance):
            probes.append(probe)
            if abs(probe.step) == STEP and loss(moved := _moved(point, {constant: probe.step})) < before:
                point = moved
    if probes:
        _nelder_mead(loss, point, sorted(probes, reverse=True)[:MAX_JOINT], tolerance)


def _probe(loss: Loss, point: Point, constant: int, tolerance: float) -> Probe | None:
    """None if the constant has no effect, or cannot be moved without a failure."""
    here = loss(point)
    up = loss(_moved(point, {constant: STEP})) - here
    if abs(up) <= tolerance:
        return None
    down = math.inf if up < 0 else loss(_moved(point, {constant: -STEP})) - here
    if min(up, down) < 0:
        return Probe(-min(up, down), constant, STEP if up < 0 else -STEP)
    if math.isinf(up) and math.isinf(down):
        return None
    if math.isinf(up) or math.isinf(down):  # The score rises toward a limit that lies within the step.
        return Probe(min(up, down) / 8, constant, STEP / 8 * (1 if math.isinf(up) else -1))
    skew = (down - up) / (down + up)  # The parabola through the three points is lowest at half of this, in steps.
    return Probe(skew * (down - up) / 8, constant, math.copysign(max(abs(skew), 0.1), skew) * STEP / 2)


def _nelder_mead(loss: Loss, start: Point, probes: list[Probe], tolerance: float) -> None:
    import numpy as np
    from scipy import optimize

    constants = [each.constant for each in probes]
    simplex = np.vstack([np.zeros(len(probes)), np.diag([each.step for each in probes])])
    with np.errstate(invalid="ignore", over="ignore"):
        optimize.minimize(  # type: ignore[call-overload]  # The stubs lack `initial_simplex`.
            lambda steps: loss(_moved(start, dict(zip(constants, steps.tolist(), strict=True)))),
            simplex[0],
            method="Nelder-Mead",
            bounds=[(-BOUND, BOUND)] * len(probes),
            options={"initial_simplex": simplex, "xatol": 1e-4, "fatol": tolerance},
        )


def _moved(point: Point, steps: dict[int, float]) -> Point:
    return [value + steps.get(constant, 0.0) for constant, value in enumerate(point)]

"""Where a candidate stands against the score that it has to beat, and the straight lines that say so."""

import math
from collections.abc import Sequence
from typing import NamedTuple

MIN_POINTS = 5
FAR = 9.99


class Prediction(NamedTuple):
    lead: float
    """The forecast merit less the bar, in standard errors."""
    account: str

    @classmethod
    def of(cls, gap: float, error: float, freedom: float, evidence: str) -> "Prediction":
        """Student's t as the normal deviate of about the same tail, rounded so that any machine derives the same."""
        t = gap / error if 0 < error < math.inf and math.isfinite(gap) else 0.0
        lead = math.copysign(min(FAR, math.sqrt(freedom * math.log1p(t * t / freedom))), t)
        lead = round(lead, 2) + 0.0
        return cls(lead, f"{abs(lead):.2f} standard errors {'behind' if lead < 0 else 'ahead'} {evidence}")


class Line(NamedTuple):
    """How merit follows a signal."""

    slope: float
    scatter: float = 0.0
    slope_error: float = 0.0
    freedom: float = math.inf

    def error(self, step: float) -> float:
        """Of the difference in merit between two candidates whose signals are `step` apart."""
        return math.hypot(self.scatter, self.scatter, self.slope_error * step)


def fit_line(points: Sequence[tuple[float, float]]) -> Line | None:
    """By least squares. None until there are enough points, and for a signal that never varies."""
    if len(points) < MIN_POINTS:
        return None
    (xs, x_unit), (ys, y_unit) = (_centred(values) for values in zip(*points, strict=True))
    spread = math.fsum(x * x for x in xs)
    if spread < 1e-20:
        return None
    slope, freedom = math.fsum(x * y for x, y in zip(xs, ys, strict=True)) / spread, len(points) - 2
    scatter = math.sqrt(math.fsum((y - slope * x) ** 2 for x, y in zip(xs, ys, strict=True)) / freedom)
    scatter = max(scatter, 1e-12) * y_unit
    return Line(slope * y_unit / x_unit, scatter, scatter / math.sqrt(spread) / x_unit, freedom)


def _centred(values: Sequence[float]) -> tuple[list[float], float]:
    unit = max(map(abs, values)) or 1.0
    centre = math.fsum(value / unit for value in values) / len(values)
    return [value / unit - centre for value in values], unit

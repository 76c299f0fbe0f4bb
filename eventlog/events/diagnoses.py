"""What limits a run, as far as was known at the time."""

from typing import Any, Literal

from .base import Event

Regime = Literal[
    "assessor-limited",
    "generator-limited",
    "mechanism-limited",
    "budget-limited",
    "saturated",
    "stalled",
    "undetermined",
]
UNEXPLAINED = ("stalled", "undetermined")
"""They name no limit, so there is nothing in them to call provisional."""


class Diagnosed(Event, frozen=True):
    """A reading of this run alone, while it runs, and so always provisional."""

    decision = True
    regime: Regime
    reading: str
    """`rising`, `stalled`, `saturated`, `flat` or `barren`."""
    summary: str
    candidates: int
    evidence: dict[str, Any]


class ProbeFinished(Event, frozen=True):
    """What the experiments of a probe showed, together with the other runs of the task."""

    regime: Regime
    provisional: bool
    summary: str
    candidates: int
    evidence: dict[str, Any]

"""How each event changes the state. No step costs more as the run grows."""

from . import best, calls, candidates, cluster, evaluations, outside, run
from .registry import STEPS

__all__ = ["STEPS", "best", "calls", "candidates", "cluster", "evaluations", "outside", "run"]

"""How each event changes the state. No step costs more as the run grows."""

from . import calls, candidates, cluster, evaluations, run
from .registry import STEPS

__all__ = ["STEPS", "calls", "candidates", "cluster", "evaluations", "run"]

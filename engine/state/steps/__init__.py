"""How each event changes the state. No step costs more as the run grows."""

from . import agents, best, calls, candidates, cluster, evaluations, outside, run
from .registry import STEPS

__all__ = ["STEPS", "agents", "best", "calls", "candidates", "cluster", "evaluations", "outside", "run"]

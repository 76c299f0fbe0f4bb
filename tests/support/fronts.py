"""A task with a known front: the quarter circle on which score² + thrift² = 1."""

import math
import re
from random import Random

from evolog.engine.state.objectives import front
from evolog.engine.tasks.contract import Outcome

from .simulation import Simulation


def trade_off(seed):
    """A program is an angle and a radius, and the scripted model nudges both."""
    rng = Random(seed)

    def score(trial):
        angle, radius = _read(trial.code)
        return Outcome("scored", radius * math.cos(angle), {"thrift": radius * math.sin(angle)})

    def respond(model, request):
        angle, radius = _read(request.user[max(0, request.user.find("## Current program")) :] + request.system)
        angle = min(max(angle + rng.gauss(0, 0.15), 0), math.pi / 2)
        return f"```python\nx = {angle}, {min(radius + rng.gauss(0, 0.07), 1)}\n```"

    return Simulation(score, respond, initial="x = 0.7, 0.5\n")


def coverage(run):
    """The share of the quarter disc that the run's front dominates."""
    area = reached = 0.0
    for each in sorted(front(run), key=lambda each: -each.score):
        area += max(each.score, 0) * max(each.metrics["thrift"] - reached, 0)
        reached = max(reached, each.metrics["thrift"])
    return area / (math.pi / 4)


def _read(text):
    return map(float, re.search(r"^x = (\S+), (\S+)", text, re.M).groups())

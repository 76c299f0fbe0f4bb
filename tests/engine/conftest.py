import itertools
import re

import pytest

from support.runs import reply
from support.simulation import Simulation


def returned(trial):
    """The number that a program of `support.runs.program` returns."""
    return float(re.search(r"return (\S+)", trial.code)[1])


@pytest.fixture
def world():
    """A simulated task, whose model makes each program score one more than the last."""
    numbers = itertools.count(2)
    initial = "# EVOLVE-BLOCK-START\ndef solve():\n    return 1.0\n# EVOLVE-BLOCK-END\n"
    return Simulation(returned, lambda model, request: reply(next(numbers)), initial=initial)

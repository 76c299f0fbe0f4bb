"""A run's front, with every scored candidate's place on each objective."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....engine.state.objectives import front, objectives_of, point
from ....engine.state.state import Candidate, State


class Tradeoffs(NamedTuple):
    members: list[Candidate]
    values: NDArray[np.float64]
    """A row for each candidate, the members first: its score, and then its objectives."""


def tradeoffs(run: State) -> Tradeoffs:
    members = front(run)
    signs = [run.merit(1), *(each.judge.merit(1) for each in objectives_of(run))]
    merits = [found for each in (*members, *run.candidates) if (found := point(run, each))]
    return Tradeoffs(members, np.reshape(merits, (-1, len(signs))) * signs)

"""The generator of the tuner's candidates. A choice names the changes to its parent, and this makes them."""

from collections.abc import Iterable
from random import Random

import msgspec

from ....eventlog.events import CandidateWritten
from ...programs.regions import join_lines, split_lines
from ...state.state import State, Work
from ..generator import Generator, base_of, written
from ..mutate.mutations import apply_changes
from ..mutate.sites import Change

CHANGES = "changes"
"""The tag that holds them, as JSON."""


def encoded(changes: Iterable[Change]) -> str:
    return msgspec.json.encode(list(changes)).decode()


class Tune(Generator):
    def conclude(self, run: State, work: Work, rng: Random) -> CandidateWritten:
        changes = msgspec.json.decode(str(run.candidates[work.candidate].tags[CHANGES]), type=list[Change])
        return written(run, work, apply_changes(join_lines(split_lines(base_of(run, work) or "")), changes))

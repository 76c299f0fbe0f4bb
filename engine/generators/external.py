"""A person, or a program of theirs, as a generator. Its candidates wait until they are told."""

from random import Random

from ...eventlog.events import CandidateWritten
from ..programs.edits import Edit
from ..state.state import State, Work
from .generator import Generator, written


class External(Generator):
    def ready(self, work: Work) -> bool:
        return work.told is not None

    def conclude(self, run: State, work: Work, rng: Random) -> CandidateWritten:
        assert work.told
        return written(run, work, Edit(run.texts[work.told.code], run.texts[work.told.note]))

"""The generator that needs no model. It is pure, so it costs less than a commit and `replay --check` covers it."""

from random import Random

from ....eventlog.events import CandidateWritten
from ...errors import InputError
from ...programs.edits import Edit, EditError, fingerprint
from ...state.state import State, Work
from ...tasks.contract import LoadedTask
from ..generator import Generator, base_of, written
from .mutations import mutate

TRIES = 10
"""A mutation is free, so one that gives a known program is drawn again."""
CROSSOVER_SHARE = 0.1


class Mutate(Generator):
    def validate(self, loaded: LoadedTask) -> None:
        if not loaded.task.initial:
            raise InputError("This task has no initial program for `mutate` to change. Name a model with --model.")
        try:
            mutate(loaded.contents[loaded.task.initial].decode(errors="replace"), Random(0))
        except EditError as error:
            raise InputError(
                f"`mutate` can do nothing with the initial program. {error}"
                + " Name a model with --model." * ("--model" not in str(error))
            ) from error

    def conclude(self, run: State, work: Work, rng: Random) -> CandidateWritten:
        assert work.chosen
        choice, code = work.chosen.choice, base_of(run, work) or ""
        for attempt in range(TRIES):
            mate = choice.parents[1] if len(choice.parents) > 1 and attempt < TRIES // 2 else None
            if mate is None and choice.context and rng.random() < CROSSOVER_SHARE:
                mate = rng.choice(choice.context)
            edit = mutate(code, rng, None if mate is None else run.texts[run.candidates[mate].code])
            if fingerprint(edit.code) not in run.programs:
                break
        return written(run, work, edit if mate is None else Edit(edit.code, f"With candidate {mate}: {edit.plan}"))

"""From a choice to a program: by a model's reply, or by `mutate`."""

from random import Random

from ..eventlog import events as ev
from . import calls
from .edits import Edit, EditError, apply_reply, fingerprint
from .prompts.operators import prompt_for
from .settings import MUTATE
from .state import INITIAL, State, Work

MUTATION_TRIES = 10
"""A mutation is free, so one that gives a known program is drawn again."""
CROSSOVER_SHARE = 0.1


def conclude(run: State, work: Work, rng: Random) -> ev.Event | None:
    """What follows for an unwritten candidate with no further call."""
    candidate = run.candidates[work.candidate]
    if candidate.operator == INITIAL:
        return _written(run, work, Edit(run.texts[run.task.initial], ""))
    try:
        if work.replies:
            return _written(run, work, _from_reply(run, work, work.replies[-1][1]))
        if candidate.model == MUTATE:
            return _written(run, work, _mutated(run, work, rng))
    except EditError as error:
        return ev.CandidateSettled(candidate.id, "unparsable", feedback=run.texts.put(str(error)))
    if work.refusal and not _can_shorten(run, work):
        cause = run.texts.put(work.refusal[1].cause)
        return ev.CandidateSettled(candidate.id, "discarded", feedback=cause, counted=False)
    return None


def next_call(run: State, work: Work) -> ev.CallRequested | None:
    model = run.candidates[work.candidate].model
    assert work.chosen and model
    return calls.request(run, prompt_for(run, work.chosen, model))


def affordable(run: State, chosen: ev.CandidateChosen) -> bool:
    """Whether `max_cost` covers the call that this choice would lead to."""
    if run.settings.max_cost is None or chosen.model in (None, MUTATE):
        return True
    assert chosen.model
    return calls.request(run, prompt_for(run, chosen, chosen.model)) is not None


def _can_shorten(run: State, work: Work) -> bool:
    assert work.refusal
    refused, failure = work.refusal
    if failure.kind != "too_long":
        return False
    again = next_call(run, work)
    return again is None or again.size < refused.size or (again.max_tokens or 0) < (refused.max_tokens or 0)


def _base(run: State, work: Work) -> str | None:
    """The program that an edit applies to. A draft keeps what the initial program has outside its regions."""
    parent = run.candidates[work.candidate].parent
    code = run.task.initial if parent is None else run.candidates[parent].code
    return run.texts[code] if code else None


def _from_reply(run: State, work: Work, answer: ev.CallAnswered) -> Edit:
    if answer.finish == "length":
        raise EditError("The reply was cut off at the token limit. Write less.")
    if answer.finish == "refusal":
        raise EditError("The model declined to answer.")
    edit = apply_reply(_base(run, work), run.texts[answer.reply], run.task.language)
    limit = run.settings.max_code_length
    if len(edit.code) > limit:
        raise EditError(f"The program has {len(edit.code)} characters, and max_code_length allows {limit}.")
    return edit


def _mutated(run: State, work: Work, rng: Random) -> Edit:
    from .generators.mutate import mutate

    assert work.chosen
    choice, code = work.chosen.choice, _base(run, work) or ""
    for attempt in range(MUTATION_TRIES):
        mate = choice.parents[1] if len(choice.parents) > 1 and attempt < MUTATION_TRIES // 2 else None
        if mate is None and choice.context and rng.random() < CROSSOVER_SHARE:
            mate = rng.choice(choice.context)
        edit = mutate(code, rng, None if mate is None else run.texts[run.candidates[mate].code])
        if fingerprint(edit.code) not in run.programs:
            break
    return edit if mate is None else Edit(edit.code, f"With candidate {mate}: {edit.plan}")


def _written(run: State, work: Work, edit: Edit) -> ev.CandidateWritten:
    texts = run.texts
    return ev.CandidateWritten(work.candidate, texts.put(edit.code), fingerprint(edit.code), texts.put_any(edit.plan))

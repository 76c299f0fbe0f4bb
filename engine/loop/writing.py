"""From a choice to a program: by a model's reply, or by `mutate`."""

from random import Random

from ...eventlog import events as ev
from ..generators import proposals
from ..programs.edits import Edit, EditError, fingerprint
from ..prompts import calls
from ..prompts.operators import prompt_for
from ..settings import MUTATE
from ..state.state import INITIAL, State, Work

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
            return None if _calls_again(run, work) else _written(run, work, *proposals.pick(run, work))
        if candidate.model == MUTATE:
            return _written(run, work, _mutated(run, work, rng))
    except EditError as error:
        return ev.CandidateSettled(candidate.id, "unparsable", feedback=run.texts.put(str(error)))
    if work.refusal and not _can_shorten(run, work):
        cause = run.texts.put(work.refusal[1].cause)
        return ev.CandidateSettled(candidate.id, "discarded", feedback=cause, counted=False)
    return None


def next_call(run: State, work: Work) -> ev.CallRequested | None:
    return calls.request(run, proposals.question(run, work))


def affordable(run: State, chosen: ev.CandidateChosen) -> bool:
    """Whether `max_cost` covers the call that this choice would lead to."""
    if run.settings.max_cost is None or chosen.model in (None, MUTATE):
        return True
    assert chosen.model
    return calls.request(run, prompt_for(run, chosen, chosen.model)) is not None


def _calls_again(run: State, work: Work) -> bool:
    """Once a call is turned down or money runs out, the replies in hand must do."""
    if not proposals.wants_call(run, work) or (work.refusal and not _can_shorten(run, work)):
        return False
    return run.settings.max_cost is None or bool(run.flight.calls) or next_call(run, work) is not None


def _can_shorten(run: State, work: Work) -> bool:
    assert work.refusal
    refused, failure = work.refusal
    if failure.kind != "too_long":
        return False
    again = next_call(run, work)
    return again is None or again.size < refused.size or (again.max_tokens or 0) < (refused.max_tokens or 0)


def _mutated(run: State, work: Work, rng: Random) -> Edit:
    from ..generators.mutate.mutations import mutate

    assert work.chosen
    choice, code = work.chosen.choice, proposals.base_of(run, work) or ""
    for attempt in range(MUTATION_TRIES):
        mate = choice.parents[1] if len(choice.parents) > 1 and attempt < MUTATION_TRIES // 2 else None
        if mate is None and choice.context and rng.random() < CROSSOVER_SHARE:
            mate = rng.choice(choice.context)
        edit = mutate(code, rng, None if mate is None else run.texts[run.candidates[mate].code])
        if fingerprint(edit.code) not in run.programs:
            break
    return edit if mate is None else Edit(edit.code, f"With candidate {mate}: {edit.plan}")


def _written(run: State, work: Work, edit: Edit, picked: str = "") -> ev.CandidateWritten:
    code, plan = run.texts.put(edit.code), run.texts.put_any(edit.plan)
    return ev.CandidateWritten(work.candidate, code, fingerprint(edit.code), plan, picked)

"""The prompt that asks for a candidate, trimmed to fit its model.

What never changes comes first, then the parent, then the rest, so that providers can cache the longest prefix.
"""

from collections.abc import Iterable, Iterator

from ...eventlog.events import CandidateChosen, Choice, Quote
from ..programs.bundle import program_files
from ..programs.regions import has_markers
from ..state import objectives
from ..state.state import State
from . import sections
from .caching import cache_lasts, parent_recurs
from .calls import CACHE_MARK, Ask, Pieces, room, size_of
from .edit_form import base_program, usual_form
from .templates import render

OPERATORS = {"draft": 0, "improve": 1, "debug": 1, "crossover": 2}
"""How many parents each takes."""
DETAIL = (4000, 1000, 200)
"""Characters of feedback and of output to show, from the most to the least."""


def prompt_for(run: State, chosen: CandidateChosen, model: str, form: Pieces | None = None) -> Ask:
    """`form` says how to answer, in the place of the usual request for a program or edits."""
    system = system_prompt(run, chosen)
    prompts = _fullest_first(run, chosen, _format(run, chosen.choice) if form is None else form)
    user = first_to_fit(run, model, system, prompts)
    return Ask(chosen.choice.operator, model, system, user, chosen.candidate)


def first_to_fit(run: State, model: str, system: Pieces, prompts: Iterable[Pieces]) -> Pieces:
    """If none fits, the last: only the server knows for sure."""
    spare = room(run, model) - size_of(run, system)
    for user in prompts:
        if size_of(run, user) <= spare:
            break
    return user


def system_prompt(run: State, chosen: CandidateChosen) -> Pieces:
    system = about_task(run, "system") + [CACHE_MARK] * cache_lasts(run)
    if chosen.guidance and chosen.guidance.text:
        system += ["\n\n", Quote(chosen.guidance.text)]
    return system


def about_task(run: State, template: str) -> list[str | Quote]:
    return render(run, template, language=run.task.language, task=run.task.description.strip(), goal=goal(run))


def goal(run: State) -> str:
    return f"A {'lower' if run.task.direction == 'minimize' else 'higher'} score is better.{objectives.describe(run)}"


def _fullest_first(run: State, chosen: CandidateChosen, form: Pieces) -> Iterator[Pieces]:
    """Context programs are dropped first, then the oldest attempts, then most of the parent's feedback."""
    choice = chosen.choice
    context = tuple(each for each in choice.context if not _same_as_parent(run, each, choice.parents))
    memory, details = choice.memory, list(DETAIL)
    while True:
        yield _user_prompt(run, chosen, context, memory, details[0], form)
        if context:
            context = context[:-1]
        elif memory:
            memory = memory[(len(memory) + 1) // 2 :]
        elif len(details) > 1:
            del details[0]
        else:
            return


def _same_as_parent(run: State, candidate: int, parents: tuple[int, ...]) -> bool:
    """A parent's own child that fared exactly as it did shows nothing new, and invites another copy."""
    child = run.candidates[candidate]
    if child.parent not in parents or child.parent is None:
        return False
    parent = run.candidates[child.parent]
    return (child.score, child.metrics, child.feedback) == (parent.score, parent.metrics, parent.feedback)


def _user_prompt(
    run: State, chosen: CandidateChosen, context: tuple[int, ...], memory: tuple[int, ...], detail: int, form: Pieces
) -> Pieces:
    choice = chosen.choice
    parent = run.candidates[choice.parents[0]] if choice.parents else None
    first = sections.program(run, "Current program", parent, detail) if parent else _interface(run, detail)
    # A task's own template may put what varies before the program.
    if first and choice.operator not in run.task.templates and cache_lasts(run) and parent_recurs(run, chosen):
        first.append(CACHE_MARK)
    for mate in choice.parents[1:]:
        first += sections.program(run, "Second program", run.candidates[mate], detail, beside=parent)
    others = [piece for each in context for piece in sections.other_program(run, run.candidates[each], parent)]
    advice = [choice.cue, run.hint and f"Advice from the person who runs this search: {run.hint}"]
    return render(
        run,
        choice.operator,
        parents=first if parent else "",
        context=others,
        memory=sections.attempts(run, memory),
        advice=[piece for text in advice if text for piece in (text, "\n\n")],
        format=form,
        interface="" if parent else first,
    )


def _interface(run: State, detail: int) -> list[str | Quote]:
    """A draft sees the initial program for its signatures, its feedback, and the fixed text around its regions."""
    if not run.task.initial:
        return []
    verdict = sections.verdict(run.initial) if run.initial else "not scored"
    program = sections.fenced(run, run.task.initial) + (
        sections.results(run, run.initial, detail) if run.initial else []
    )
    return [*render(run, "interface", verdict=verdict, program=program), "\n"]


def _format(run: State, choice: Choice) -> Pieces:
    rules = {"regions": has_markers(base_program(run, choice)), "files": len(program_files(run.task)) > 1}
    regions = [piece for rule, holds in rules.items() if holds for piece in (*render(run, rule), " ")]
    base = "the current program" if choice.parents else "the program that came with the task"
    return render(run, choice.edit or usual_form(run, choice), language=run.task.language, regions=regions, base=base)

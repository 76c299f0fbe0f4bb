"""The memory and the complexity cue of a choice. The loop adds them, so every method obeys their settings."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from ....eventlog.events import Choice
from ...prompts.calls import text_of
from ...prompts.templates import render
from ...registry import reads_prompts
from ...state.state import INITIAL, ROOT, State
from .method import SearchMethod

WINDOW = 200
"""How many of the latest candidates, or of a parent's children, are looked at."""


def with_memory(run: State, method: SearchMethod, choice: Choice) -> Choice:
    settings = run.settings
    if not settings.prompted or not method.remembers:
        return choice
    cued = method.cued if settings.complexity_cue is None else settings.complexity_cue
    cues = [complexity_cue(run, choice) if cued else "", choice.cue]
    return replace(
        choice, memory=tuple(_memory(run, choice)[-settings.memory_size :]), cue=" ".join(filter(None, cues))
    )


def complexity_cue(run: State, choice: Choice) -> str:
    """The more that has been tried from a parent, the more ambitious its next child should be."""
    if choice.operator not in ("draft", "improve"):
        return ""
    tried = len(_children(run, choice)) - (not choice.parents and run.initial is not None)
    return text_of(run, render(run, "cue-simple" if tried < 2 else "cue-moderate" if tried < 4 else "cue-advanced"))


def _memory(run: State, choice: Choice) -> Sequence[int]:
    match run.settings.memory, choice.operator:
        case "auto", _ if choice.memory:
            return choice.memory
        case ("none", _) | (_, "crossover"):
            return ()
        case "global", _:
            return _best_and_latest(run)
        case "ancestors", _:
            return _ancestors(run, choice, only_buggy=False)
        case "auto" | "scoped", "debug":
            return [*_ancestors(run, choice, only_buggy=True), *_siblings(run, choice)]
        case _:
            return _siblings(run, choice)


def _children(run: State, choice: Choice) -> Sequence[int]:
    return run.children.get(choice.parents[0] if choice.parents else ROOT, ())


def _siblings(run: State, choice: Choice) -> list[int]:
    """Those still being evaluated count, so that children in flight together do not repeat one plan."""
    latest = (run.candidates[each] for each in islice(reversed(_children(run, choice)), WINDOW))
    told = (each.id for each in latest if reads_prompts(each.model) and (each.plan or each.status != "pending"))
    return sorted(islice(told, run.settings.memory_size))


def _ancestors(run: State, choice: Choice, only_buggy: bool) -> list[int]:
    """The parent and its ancestors, oldest first."""
    line: list[int] = []
    at = choice.parents[0] if choice.parents else None
    while at is not None and len(line) < run.settings.memory_size:
        ancestor = run.candidates[at]
        if ancestor.operator == INITIAL or (only_buggy and not ancestor.buggy):
            break
        line.append(at)
        at = ancestor.parent
    return line[::-1]


def _best_and_latest(run: State) -> list[int]:
    """Scored candidates: the best fill half the memory, and the latest the rest."""
    size = run.settings.memory_size
    best = [each.id for each in run.top((size + 1) // 2)]
    latest = (each.id for each in islice(reversed(run.candidates), WINDOW) if each.score is not None)
    return sorted([*best, *islice((each for each in latest if each not in best), size - len(best))])

"""What the agent's model is asked, and how its answers are read."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import msgspec

from ....words import printable
from ...prompts.calls import Ask, Pieces, room, size_of
from ...prompts.diffs import unified_diff
from ...prompts.operators import goal
from ...prompts.sections import block, clip
from ...prompts.templates import render
from ...state.state import Candidate, State, Work
from .experiences import MAX_LIVE, MAX_STALE, Experience
from .protocol import Vote

DECIDE, DECIDE_AS_SHADOW, CONSOLIDATE, REFLECT = "allocate", "allocate-shadow", "experiences", "reflect"
MAX_STRATEGY_LENGTH = 2000
_SIZES = (12_000, 4000, 1200, 300)
"""Characters for each long part of a prompt, tried in turn until it fits the model's context."""
_ACTIONS: dict[str, Literal["full", "partial", "reject"]] = {
    "FULL_EVAL": "full",
    "PARTIAL_EVAL": "partial",
    "DISCARD": "reject",
    "CONTINUE_TO_FULL": "full",
    "STOP": "reject",
}
_MEANINGS = {
    "FULL_EVAL": "evaluate it in full, which is the only way for it to get a score",
    "PARTIAL_EVAL": "run a cheap part of the evaluation, and decide again",
    "DISCARD": "drop it unevaluated",
    "CONTINUE_TO_FULL": "finish its evaluation, which is the only way for it to get a score",
    "STOP": "drop it now",
}
_ANSWER = re.compile(
    r"^[^\w\n]*+(?:(?:(?:my |the )?(?:final )?(?:choice|decision|answer|action)(?: is)?|i choo?se)[^\w\n]++)?"
    r"(\w++)(?:[^\w\n]*+$|[ *`\"]*+[-\u2013\u2014:.,(])",
    re.IGNORECASE | re.MULTILINE,
)


class Case(msgspec.Struct, frozen=True):
    """A past decision, and what came of it."""

    candidate: int
    account: str


def choices(work: Work, can_probe: bool) -> tuple[str, ...]:
    if work.results:
        return ("CONTINUE_TO_FULL", "STOP")
    return ("FULL_EVAL", "PARTIAL_EVAL", "DISCARD") if can_probe else ("FULL_EVAL", "DISCARD")


def parse_vote(reply: str, allowed: Sequence[str]) -> Vote:
    """A choice counts only at the start of a line and on its own, so that "do not DISCARD" discards nothing."""
    found = [match for match in _ANSWER.finditer(reply) if match[1].upper() in _ACTIONS]
    words = {match[1].upper() for match in found}
    if len(words) != 1 or (word := words.pop()) not in allowed:
        return Vote("full", "the model's answer was unusable")
    why = printable(reply[found[0].end() :].strip() or reply[: found[0].start()].strip(), 240)
    return Vote(_ACTIONS[word], f"the model chose {word}" + f": {why}" * bool(why))


def parse_strategy(reply: str) -> str:
    lines = (printable(line, MAX_STRATEGY_LENGTH) for line in reply.splitlines())
    return "\n".join(filter(None, lines))[:MAX_STRATEGY_LENGTH]


def to_decide(
    run: State, purpose: str, work: Work, allowed: Sequence[str], partial: str, known: Callable[[int], dict[str, str]]
) -> Ask:
    candidate = run.candidates[work.candidate]
    parent = None if candidate.parent is None else run.candidates[candidate.parent]
    facts = [
        f"Its parent's score: {_score(parent.score if parent else None)}",
        f"The best score so far: {_score(run.best_score)}",
        _budget(run),
        *([f"Its author's plan: {printable(run.texts[candidate.plan], 600)}"] if candidate.plan else []),
        *([f"Its partial evaluation: {partial}"] if partial else []),
    ]
    fixed = {
        "facts": "\n".join(f"- {fact}" for fact in facts),
        "choices": "\n".join(f"- {word} to {_MEANINGS[word]}" for word in allowed),
    }
    program = _program(run, candidate, parent)

    def prompt(size: int) -> Pieces:
        return render(run, "allocate-decide", **fixed, **known(size), program=block(clip(program, size)))

    return _ask(run, purpose, prompt, candidate.id)


def to_revise(run: State, purpose: str, known: Callable[[int], dict[str, str]]) -> Ask:
    limits = {"live": str(MAX_LIVE), "stale": str(MAX_STALE), "budget": _budget(run)}
    return _ask(run, purpose, lambda size: render(run, f"allocate-{purpose}", **limits, **known(size)))


def knowledge(strategy: str, records: Mapping[str, Experience], cases: Sequence[Case], size: int) -> dict[str, str]:
    lines = [
        f"- {name} ({each.status}; support {list(each.support)}, against {list(each.against)}): {each.statement}"
        for name, each in records.items()
    ]
    recent = cases[-max(1, size // 300) :]
    return {
        "strategy": clip(strategy, max(size, 600)),
        "experiences": "\n".join(lines) or "None yet.",
        "cases": "\n".join(f"- Candidate {case.candidate}: {case.account}" for case in recent) or "None yet.",
    }


def case_of(run: State, candidate: Candidate, decisions: str, new_best: bool) -> Case:
    parent = None if candidate.parent is None else run.candidates[candidate.parent]
    if candidate.score is not None:
        outcome = f"scored {_score(candidate.score)}, {'a NEW BEST' if new_best else 'not a new best'}"
    else:
        outcome = f"it failed ({candidate.status})" if candidate.buggy else "not observed"
    plan = f'"{printable(run.texts[candidate.plan], 160)}"; ' if candidate.plan else ""
    before = f"parent {_score(parent.score)}; " if parent else ""
    return Case(candidate.id, f"{plan}{before}{decisions}; outcome: {outcome}")


def _ask(run: State, purpose: str, prompt: Callable[[int], Pieces], candidate: int | None = None) -> Ask:
    model = run.settings.guide_model
    assert model
    for size in _SIZES:
        system = render(run, "allocate-system", task=clip(run.task.description, size), goal=goal(run))
        if size_of(run, system) + size_of(run, user := prompt(size)) <= room(run, model):
            break
    return Ask(purpose, model, system, user, candidate)


def _program(run: State, candidate: Candidate, parent: Candidate | None) -> str:
    """The candidate, or its differences from its parent where those are shorter."""
    code = run.texts[candidate.code]
    if parent and (old := run.texts[parent.code].splitlines()):
        code = min(unified_diff(old, code.splitlines(), "parent", "candidate", context=6), code, key=len)
    return code or "(The program was not recorded.)"


def _budget(run: State) -> str:
    used, limit = run.usage.full_evaluations, run.settings.max_evals
    return f"Full evaluations: {used} used, " + ("with no limit set" if limit is None else f"{limit - used} left")


def _score(score: float | None) -> str:
    return "none" if score is None else f"{score:.6g}"

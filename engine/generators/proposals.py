"""The verified generator: several replies for one candidate, of which a cheap check and a judge pick one.

It keeps nothing of its own. Each step follows from the candidate's recorded replies, so a crash loses none of them.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from ...eventlog.events import CallAnswered, Status
from ..programs.edits import Edit, EditError, apply_reply, fingerprint
from ..programs.statements import is_python, parse
from ..prompts import sections
from ..prompts.calls import Ask, Pieces, room, size_of, text_of
from ..prompts.diffs import unified_diff
from ..prompts.operators import about_task, prompt_for
from ..prompts.templates import render
from ..registry import is_model
from ..state.state import State, Work
from .generator import base_of

JUDGE = "judge"
JUDGE_TRIES = 2
_VERDICT = re.compile(r"\b(?:best|choice|answer|winner)\b\W{0,8}(?:is\W+)?(?:proposal\W{0,4})?(\d{1,2})\b", re.I)
_BARE_VERDICT = re.compile(r"\W*(?:proposal\W*)?(\d{1,2})\W*", re.I)
_UNFINISHED: dict[str, tuple[Status, str]] = {
    "length": ("cut_off", "The reply was cut off at the token limit. Write less."),
    "repetition": ("cut_off", "The reply was cut off, as it only repeated itself."),
    "refusal": ("refused", "The model declined to answer."),
}


class Unfinished(EditError):
    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


class Proposal(NamedTuple):
    number: int
    """Its place among the candidate's replies, which stays the same whatever becomes of the others."""
    edit: Edit | None
    fault: str
    """Why it fails the check, if it does."""


def wants_call(run: State, work: Work) -> bool:
    if _wants_proposal(run, work):
        return True
    if len(work.replies) < 2 or run.settings.guide_model is None or len(_judgements(run, work)) >= JUDGE_TRIES:
        return False
    passed = [each for each in _checked(run, work) if not each.fault]
    return len(passed) > 1 and _judged_best(run, work, passed) is None


def question(run: State, work: Work) -> Ask:
    """The next proposal's prompt, or the judge's."""
    chosen, model = work.chosen, run.candidates[work.candidate].model
    assert chosen and model
    if not work.replies:
        return prompt_for(run, chosen, model)
    proposals = _checked(run, work)
    if not _wants_proposal(run, work):
        return _ask_judge(run, work, [each for each in proposals if not each.fault])
    earlier = "\n".join(f"- {_plan(each)} {each.fault and f'Rejected: {each.fault}'}".rstrip() for each in proposals)
    cue = text_of(run, render(run, "proposals", earlier=earlier))
    choice = replace(chosen.choice, cue=f"{chosen.choice.cue}\n\n{cue}".strip())
    return prompt_for(run, replace(chosen, choice=choice), model)


def pick(run: State, work: Work) -> tuple[Edit, str]:
    """The candidate's program, and why it is that one. If none passes, one that can be run is better than none."""
    if len(work.replies) == 1:
        return _edit(run, work, work.replies[0][1]), ""
    proposals = _checked(run, work)
    passed = [each for each in proposals if not each.fault]
    if judged := _judged_best(run, work, passed):
        best, why = judged, f"the judge's choice among {len(passed)} that passed the check"
    elif passed:
        best = passed[0]
        why = "the only one that passed the check" if len(passed) == 1 else "the first to pass, as no judge chose"
    else:
        best, why = next((each for each in proposals if each.edit), proposals[-1]), "none passed the check"
    if best.edit is None:
        raise EditError(best.fault)
    return best.edit, f"Proposal {best.number} of {len(proposals)}: {why}."


def _wants_proposal(run: State, work: Work) -> bool:
    judging = bool(work.replies) and work.replies[-1][0].purpose == JUDGE
    return not judging and len(work.replies) < run.settings.proposals and is_model(run.candidates[work.candidate].model)


def _edit(run: State, work: Work, answer: CallAnswered) -> Edit:
    if answer.finish in _UNFINISHED:
        raise Unfinished(*_UNFINISHED[answer.finish])
    edit = _applied(base_of(run, work), run.texts[answer.reply], run.task.language)
    limit = run.settings.max_code_length
    if len(edit.code) > limit:
        raise EditError(f"The program has {len(edit.code)} characters, and max_code_length allows {limit}.")
    return edit


_applied = lru_cache(maxsize=64)(apply_reply)


@lru_cache(maxsize=64)
def _parses(code: str) -> bool:
    return parse(code) is not None


def _checked(run: State, work: Work) -> list[Proposal]:
    """Each proposal must give a new program. Syntax counts only where this Python can read the task's own."""
    checks_syntax = is_python(run.task.language) and _parses(run.texts[run.task.initial])
    proposals, seen = [], set()
    for number, answer in enumerate((answer for call, answer in work.replies if call.purpose != JUDGE), 1):
        try:
            edit = _edit(run, work, answer)
        except EditError as error:
            proposals.append(Proposal(number, None, str(error)))
            continue
        digest, fault = fingerprint(edit.code), ""
        if digest in seen or digest in run.programs:
            fault = "The same program has been proposed before."
        elif checks_syntax and not _parses(edit.code):
            fault = "The program has a syntax error."
        seen.add(digest)
        proposals.append(Proposal(number, edit, fault))
    return proposals


def _judgements(run: State, work: Work) -> list[str]:
    return [run.texts[answer.reply] for call, answer in work.replies if call.purpose == JUDGE]


def _judged_best(run: State, work: Work, passed: list[Proposal]) -> Proposal | None:
    for reply in _judgements(run, work)[-1:]:
        bare = _BARE_VERDICT.fullmatch(reply[:200])
        for named in [bare[1]] if bare else _VERDICT.findall(reply)[-1:]:
            return next((each for each in passed if each.number == int(named)), None)
    return None


def _ask_judge(run: State, work: Work, passed: list[Proposal]) -> Ask:
    """The current program is left out first, and then the changes are cut, until the prompt fits."""
    model, parent = run.settings.guide_model, run.candidates[work.candidate].parent
    assert model
    system = about_task(run, "judge-system")
    base = "" if parent is None else base_of(run, work) or ""
    changes = {each: _change(base, each.edit.code) for each in passed if each.edit}
    complaint = "Your last answer named none of these. " * bool(_judgements(run, work))
    numbers = ", ".join(str(each.number) for each in passed)

    def prompt(current: Pieces, limit: int) -> Pieces:
        shown = [
            f"## Proposal {each.number}\n\n{_plan(each)}\n\n{sections.block(sections.clip(change, limit), 4)}\n\n"
            for each, change in changes.items()
        ]
        return render(run, "judge", current=current, proposals=shown, complaint=complaint, numbers=numbers)

    spare = room(run, model) - size_of(run, system)
    current = [] if parent is None else sections.program(run, "Current program", run.candidates[parent], 1000)
    user = prompt(current, max(map(len, changes.values())))
    if size_of(run, user) > spare:
        user = prompt([], max(200, (spare - size_of(run, prompt([], 0))) // len(passed)))
    return Ask(JUDGE, model, system, user, work.candidate)


def _change(base: str, code: str) -> str:
    """A diff, unless the whole program is shorter."""
    return min(code, unified_diff(base.split("\n"), code.split("\n"), "current", "proposed"), key=len)


def _plan(proposal: Proposal) -> str:
    return proposal.edit.plan if proposal.edit and proposal.edit.plan else "(It gave no plan.)"

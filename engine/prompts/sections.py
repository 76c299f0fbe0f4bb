"""How candidates are shown to a model."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import inf

from ...eventlog.events import Quote, TextId
from ..state.state import INITIAL, Candidate, State
from .diffs import unified_diff

MAX_ANALYSIS_LENGTH = 600
MAX_PLAN_LENGTH = 300
MAX_OTHER_LENGTH = 1200
"""Characters of code or diff for a program beside the parent. Past that, its plan stands for it."""


def clip(text: str, limit: int) -> str:
    """Keep the start and the end, where an error names its cause."""
    text = text.strip()
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} […] {text[len(text) - limit // 2 :]}"


def fence_for(text: str, shortest: int = 3) -> str:
    """One that the text cannot close."""
    return "`" * max([shortest, *(len(each) + 1 for each in re.findall("```+", text))])


def block(text: str, shortest_fence: int = 3) -> str:
    fence = fence_for(text, shortest_fence)
    return f"{fence}\n{text}\n{fence}"


def fenced(run: State, code: TextId | None) -> list[str | Quote]:
    text = run.texts[code]
    fence = fence_for(text)
    body = [Quote(code)] if code else []
    return [f"{fence}{run.task.language}\n", *body, "\n" * (not text.endswith("\n")) + f"{fence}\n"]


def verdict(candidate: Candidate) -> str:
    if candidate.score is not None:
        return f"score {candidate.score:.10g}"
    words = {"discarded": "not evaluated in full", "pending": "being evaluated"}
    return words.get(candidate.status) or candidate.status.replace("_", " ")


def program(
    run: State, title: str, candidate: Candidate, detail: int = 0, beside: Candidate | None = None
) -> list[str | Quote]:
    heading = f"## {title} ({verdict(candidate)})\n\n"
    return [heading, *_shortest(run, candidate, beside), *(results(run, candidate, detail) if detail else ()), "\n"]


def results(run: State, candidate: Candidate, detail: int) -> list[str | Quote]:
    """Its metrics, and up to `detail` characters each of its feedback and its output."""
    pieces: list[str | Quote] = []
    if candidate.metrics:
        metrics = ", ".join(f"{name} = {value:.6g}" for name, value in candidate.metrics.items())
        pieces.append(f"\nMetrics: {metrics}\n")
    for label, text in (("Feedback", candidate.feedback), ("Output", candidate.output)):
        if shown := clip(run.texts[text], detail):
            pieces += [f"\n{label}:\n", shown, "\n"]
    if analysis := _one_line(run.texts[candidate.analysis], min(detail, MAX_ANALYSIS_LENGTH)):
        pieces += ["\nAnalysis: ", analysis, "\n"]
    return pieces


def other_program(run: State, candidate: Candidate, parent: Candidate | None) -> list[str | Quote]:
    """A program that is shown only for ideas: its plan, and its code or diff if that is short."""
    code = _shortest(run, candidate, parent, MAX_OTHER_LENGTH)
    plan = _one_line(run.texts[candidate.plan], MAX_PLAN_LENGTH)
    return [f"## Another program ({verdict(candidate)})\n\n", plan and f"{plan}\n", *code, "\n"] if code or plan else []


def _shortest(run: State, candidate: Candidate, parent: Candidate | None, limit: float = inf) -> list[str | Quote]:
    """The program, or how it differs from the parent if that is shorter. Nothing if both are over the limit."""
    code = run.texts[candidate.code]
    if parent and (diff := _diff(run.texts[parent.code], code, min(len(code), limit))):
        return [diff]
    return fenced(run, candidate.code) if len(code) <= limit else []


@lru_cache(maxsize=64)
def _diff(old: str, new: str, limit: float) -> str:
    before, after = old.splitlines(), new.splitlines()
    if sum(map(len, set(before) ^ set(after))) >= limit:  # This is far quicker than the diff.
        return ""
    changes = unified_diff(before, after, "current", "other", context=1)
    text = f"It differs from the current program in these lines:\n{block(changes)}\n"
    return text if changes and len(text) < limit else ""


def outcome(run: State, candidate: Candidate) -> str:
    """Its verdict, with the cause of a failure or how it compares with its parent."""
    before = None if candidate.parent is None else run.candidates[candidate.parent].score
    if candidate.score is None:
        return verdict(candidate) + f": {_one_line(run.texts[candidate.feedback], 300)}" * bool(candidate.feedback)
    if before is None:
        return verdict(candidate)
    better, worse = run.improves(candidate.score, before), run.improves(before, candidate.score)
    return f"{verdict(candidate)}, {'better than' if better else 'worse than' if worse else 'the same as'} its parent"


def attempts(run: State, memory: Sequence[int]) -> list[str]:
    """What earlier candidates tried and how they fared. A plan is a reply's prose, never its reasoning trace."""
    lines = []
    for candidate in (run.candidates[each] for each in memory):
        # A duplicate did not carry out its plan, and a small model that reads one tends to say it again.
        plan = "" if candidate.status == "duplicate" else _one_line(run.texts[candidate.plan], MAX_PLAN_LENGTH)
        plan = plan or ("The initial program" if candidate.operator == INITIAL else "An attempt")
        lines.append(f"- {plan} -> {outcome(run, candidate)}\n")
        if analysis := _one_line(run.texts[candidate.analysis], MAX_ANALYSIS_LENGTH):
            lines.append(f"  Analysis: {analysis}\n")
    return ["## Earlier attempts\n\n", *lines, "\n"] if lines else []


def _one_line(text: str, limit: int) -> str:
    return " ".join(clip(text, limit).split())

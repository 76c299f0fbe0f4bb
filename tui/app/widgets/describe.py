"""Descriptions of a candidate, which several screens share."""

from bisect import bisect_left
from typing import Any

from rich.text import Text

from ....engine.reports.dossier import Dossier, Evaluation, Exchange
from ....engine.state.state import Candidate, State
from ... import text
from . import lines
from .lines import Line, fields, heading, joined, line, plain
from .theme import BAD, BEST, FAINT, GOOD, OTHER, STRONG


def change(run: State, new: float | None, old: float | None) -> Text:
    """The sign is the score's, and the arrow says whether that is better."""
    if new is None or old is None:
        return Text()
    if new == old:
        return line(("same", FAINT))
    better = run.beats(new, old)
    return line((f"{new - old:+.3g} {'▲' if better else '▼'}", GOOD if better else BAD))


def change_from_parent(run: State, candidate: Candidate) -> Text:
    return change(run, candidate.score, None if candidate.parent is None else run.candidates[candidate.parent].score)


def brief(run: State, candidate: Candidate) -> str:
    """What it tried, or why it failed. A traceback's cause is its last line."""
    if candidate.score is None and (feedback := run.texts[candidate.feedback].strip()):
        return feedback.rpartition("\n")[2] if "Traceback" in feedback else feedback
    return run.texts[candidate.plan]


def summary(run: State, candidate: Candidate, found: Dossier) -> list[Line]:
    parents = " and ".join(f"#{each}" for each in candidate.parents)
    made = [
        candidate.operator + f" of {parents}" * bool(parents),
        candidate.model if candidate.model != "unknown" else None,
        ("shown " * bool(found.context) + " ".join(f"#{each}" for each in found.context), FAINT),
        candidate.gene and f"gene {candidate.gene}",
        *(
            (f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}", FAINT)
            for name, value in candidate.tags.items()
        ),
    ]
    cause = brief(run, candidate) if candidate.score is None and candidate.feedback else ""
    return fields([
        ("Result", joined([_verdict(run, candidate), text.one_line(cause, 200)])),
        ("Made by", joined(made)),
        ("Why", text.one_line(found.reason)),
        ("Picked", text.one_line(found.picked or "")),
        ("Plan", text.one_line(found.plan)),
    ])  # fmt: skip


def _verdict(run: State, candidate: Candidate) -> Text:
    if candidate.score is None:
        return lines.status(candidate.status)
    rank = len(run.ranking) - bisect_left(run.ranking, run.rank(candidate.id), key=run.rank)
    step = change_from_parent(run, candidate)
    return joined([
        (text.score(candidate.score) + (f" ± {candidate.spread:.2g}" if candidate.spread else ""), STRONG),
        step and line(step, " on its parent"),
        ("the best", BEST) if rank == 1 else f"rank {rank:,} of {len(run.ranking):,}",
    ])  # fmt: skip


def difference(run: State, old: int, new: Candidate) -> list[Line]:
    before = run.candidates[old].code
    if not (before and new.code):
        return []
    return lines.diff(run.texts[before], run.texts[new.code]) or [line(("The two programs are the same.", FAINT))]


def results(run: State, found: Dossier) -> list[Line]:
    """Each evaluation, with what allocated it and what the checker and the program had to say."""
    sections = [_evaluation(each) for each in found.evaluations]
    if found.feedback and all(found.feedback != each.feedback for each in found.evaluations):
        sections.insert(0, [heading("Verdict"), found.feedback])
    if check := found.recheck:
        outcome = check.status if check.score is None else text.score(check.score)
        sections.append(
            [heading("Re-check"), f"{'Held' if check.held else 'Did not hold'}: {outcome}, with a fresh seed."]
        )
    if analysis := run.texts[run.candidates[found.candidate].analysis]:
        sections.append([heading("A model's analysis"), analysis])
    if found.allocations:
        sections.append(
            [heading("Allocation"), *fields((each.decided, each.reason or "-") for each in found.allocations)]
        )
    return _spaced(sections)


def _evaluation(result: Evaluation) -> list[Line]:
    title = heading(f"{result.kind.capitalize()} evaluation")
    facts = joined(
        [lines.status(result.status), (result.seconds and text.duration(result.seconds)) or "", (result.reason, FAINT)]
    )
    numbers = result.metrics | {f"{name} (hidden)": value for name, value in result.hidden.items()}
    return [
        title,
        facts,
        *fields([
            ("score", None if result.score is None else text.score(result.score)),
            *((name, text.score(value)) for name, value in numbers.items()),
            ("cases", " ".join("-".ljust(9) if each is None else f"{each:<9.4g}" for each in result.cases)),
        ]),
        *_titled("Feedback", result.feedback),
        *_titled("Output", result.output),
    ]  # fmt: skip


def prompts(found: Dossier) -> list[Line]:
    sections: list[list[Line]] = [
        [_call(each), *_titled("System", each.system), *_titled("User", each.user)] for each in found.calls
    ]
    return _spaced(sections)


def replies(found: Dossier) -> list[Line]:
    sections: list[list[Line]] = []
    for each in found.calls:
        if each.reply is None:
            sections.append([_call(each), line(("No reply has come.", FAINT))])
            continue
        tokens = f"{each.input_tokens:,} tokens in, {each.output_tokens or 0:,} out" if each.input_tokens else ""
        facts = tokens, text.dollars(each.cost) if each.cost else "", text.duration(each.seconds or 0)
        reply = _titled("Reply", each.reply) or [line(("The reply was empty.", FAINT))]
        sections.append([_call(each, *facts), *_titled("Reasoning", each.reasoning), *reply])
    return _spaced(sections)


def picture_of(found: Dossier) -> Any:
    return next((each.picture for each in found.evaluations if each.picture), None)


def _call(call: Exchange, *facts: str) -> Text:
    return joined([heading(call.purpose), call.model, *((each, FAINT) for each in facts)])


def _titled(title: str, body: str) -> list[Line]:
    return [line((f"── {title} ──", OTHER)), *plain(body)] if body else []


def _spaced(sections: list[list[Line]]) -> list[Line]:
    return [each for section in sections for each in ("", *section)][1:]

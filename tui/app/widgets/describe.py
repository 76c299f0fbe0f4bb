"""Descriptions of a candidate, which several screens share."""

import math
from bisect import bisect_left
from itertools import groupby
from operator import attrgetter

from rich.text import Text

from ....engine.reports.dossier import Evaluation, Exchange
from ....engine.state.agents import Session
from ....engine.state.state import CONFIRM, RECHECK, Candidate, State
from ....eventlog.events import WinnerChecked
from ... import text
from ..data.candidates import Details
from ..data.scores import confirmed, gained, operator_of
from . import lines
from .lines import Line, Part, fields, heading, joined, line, plain
from .theme import BAD, BEST, FAINT, GOOD, OTHER, STRONG, WARN


def is_timed(run: State) -> bool:
    """Whether its scores are speed-ups."""
    return run.task.baseline == 1


def score(run: State, candidate: Candidate) -> str:
    """One that was measured again has its 95% interval, and no more digits than that leaves meaning."""
    value, margin, unit = candidate.score, candidate.margin, "x" * is_timed(run)
    if not (value and margin and margin < math.inf):
        return f"{value:.4g}{unit}" if value and unit else text.score(value)
    return f"{round(value, 1 - math.floor(math.log10(margin))):.7g}{unit} ± {margin:.2g}"


def change(run: State, new: Candidate, old: Candidate | None) -> Text:
    """The sign is the score's. The arrow says whether it is really better or worse, and ≈ that it may be neither."""
    if new.score is None or old is None or old.score is None:
        return Text()
    if new.score == old.score:
        return line(("same", FAINT))
    sign, style = (
        ("▲", GOOD) if gained(run, new, old) else ("▼", BAD) if run.improves(old.score, new.score) else ("≈", FAINT)
    )
    return line((f"{new.score - old.score:+.3g} {sign}", style))


def change_from_parent(run: State, candidate: Candidate) -> Text:
    return change(run, candidate, None if candidate.parent is None else run.candidates[candidate.parent])


def agent_progress(session: Session) -> str:
    name = session.started.agent.partition(":")[0]  # A whole command line would crowd out the counts.
    return f"{name}: {text.counted(session.calls, 'call')}, {text.counted(session.trials, 'trial')}"


def brief(run: State, candidate: Candidate) -> str:
    """What it tried, or why it failed. A traceback's cause is its last line."""
    if session := run.flight.agents.get(candidate.id):
        return agent_progress(session)
    if candidate.score is None and (feedback := run.texts[candidate.feedback].strip()):
        return feedback.rpartition("\n")[2] if "Traceback" in feedback else feedback
    return run.texts[candidate.plan]


def summary(run: State, candidate: Candidate, found: Details) -> list[Line]:
    parents = " and ".join(f"#{each}" for each in candidate.parents)
    made = [
        operator_of(candidate) + f" of {parents}" * bool(parents),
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
        ("Agent", agent_progress(run.flight.agents[candidate.id]) if candidate.id in run.flight.agents else None),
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
        (score(run, candidate), STRONG),
        step and line(step, " on its parent"),
        ("the best", BEST) if candidate is run.best else f"rank {rank:,} of {len(run.ranking):,}",
        _evidence(run, candidate),
    ])  # fmt: skip


def _evidence(run: State, candidate: Candidate) -> Part:
    """What a noisy score rests on."""
    fresh = text.counted(candidate.repeats, "fresh measurement")
    if not candidate.repeats:
        return "measured once" * run.noisy, FAINT
    if candidate.passed_over:
        return f"no gain shown in {fresh}", WARN
    return (f"confirmed by {fresh}", GOOD) if confirmed(candidate) else ""


def recheck(check: WinnerChecked) -> Part:
    if check.score is None:
        return f"not possible: {check.status}", WARN
    if check.shown is False:
        return "no gain shown", BAD
    return ("held", GOOD) if check.held else (f"fell from {text.score(check.recorded)}", BAD)


def gain_interval(run: State, check: WinnerChecked) -> str:
    gain = check.gain
    return f"{gain.estimate:.3g} ({gain.low:.3g} to {gain.high:.3g})" if gain and run.noisy else ""


def difference(run: State, old: int, new: Candidate) -> list[Line]:
    before = run.candidates[old].code
    if not (before and new.code):
        return []
    return lines.diff(run.texts[before], run.texts[new.code]) or [line(("The two programs are the same.", FAINT))]


def results(run: State, found: Details) -> list[Line]:
    """Each evaluation, with what allocated it and what the checker and the program had to say."""
    again = [each for each in found.evaluations if each.reason in (CONFIRM, RECHECK) and each.score is not None]
    sections = [_evaluation(each) for each in found.evaluations if each not in again]
    if again:
        by_reason = groupby(again, attrgetter("reason"))
        scores = fields((reason, "  ".join(text.score(each.score) for each in own)) for reason, own in by_reason)
        sections.append([heading("Measured again"), *scores])
    if found.feedback and all(found.feedback != each.feedback for each in found.evaluations):
        sections.insert(0, [heading("Verdict"), found.feedback])
    if check := found.recheck:
        facts = ("outcome", recheck(check)), ("score", text.score(check.score)), ("gain", gain_interval(run, check))
        sections.append([heading("Re-check on fresh seeds"), *fields(facts)])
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


def prompts(calls: list[Exchange]) -> list[Line]:
    sections: list[list[Line]] = [
        [_call(each), *_titled("System", each.system), *_titled("User", each.user)] for each in calls
    ]
    return _spaced(sections)


def replies(found: Details) -> list[Line]:
    sections: list[list[Line]] = []
    for each in found.calls:
        missing = each.failure or ("No reply has come." if each.reply is None else "The reply was empty.")
        reply = _titled("Reply", each.reply or "") or plain(missing, WARN if each.failure else FAINT)
        sections.append([_call(each, *call_facts(each)), *_titled("Reasoning", each.reasoning), *reply])
    return _spaced(sections)


def call_facts(call: Exchange) -> list[Part]:
    tokens = f"{call.input_tokens:,} tokens in, {call.output_tokens or 0:,} out" if call.input_tokens else ""
    cost = text.dollars(call.cost, estimated=call.estimated) if call.cost else ""
    return [(each, FAINT) for each in (tokens, cost, text.duration(call.seconds) if call.seconds else "")]


def _call(call: Exchange, *facts: Part) -> Text:
    return joined([heading(call.purpose), call.model, *facts])


def _titled(title: str, body: str) -> list[Line]:
    return [line((f"── {title} ──", OTHER)), *plain(body)] if body else []


def _spaced(sections: list[list[Line]]) -> list[Line]:
    return [each for section in sections for each in ("", *section)][1:]

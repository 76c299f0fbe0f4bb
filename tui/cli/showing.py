"""`show`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from ...eventlog.reader import Log
from .. import text
from . import options
from .output import evenly_spaced, say, say_fields, say_json, say_table

if TYPE_CHECKING:
    from ...engine.reports.dossier import Dossier
    from ...engine.reports.holdout import Gap
    from ...engine.state.state import State

LATEST = 20
_MARK = " (self-reported)"


@click.command()
@options.a_run
@click.argument("candidate", required=False, type=int)
@options.common
def show(run: str | None, candidate: int | None, db: Path | None, as_json: bool) -> None:
    """Show a run, or all that is known of one candidate."""
    from ...engine.loop.replay import replay
    from ...engine.reports.dossier import dossier
    from ...engine.reports.holdout import gap_over_time, is_self_reported
    from ...engine.reports.summary import summarise
    from ...eventlog.listing import status_of
    from .summary import say_summary

    with Log(db) as log:
        if run and run.isdecimal() and candidate is None and run not in log.run_names():
            candidate, run = int(run), None
        state = replay(log, log.find_run(run)).run
        marks = {"self_reported": (self_reported := is_self_reported(state.task))}
        if candidate is not None:
            found = dossier(log, state, candidate)
            if as_json:
                say_json(asdict(found) | marks)
            else:
                _say_dossier(found, self_reported)
            return
        status, gaps = status_of(log, state.name), gap_over_time(log, state)
        if as_json:
            say_json(asdict(summarise(state, status)) | marks | {"validation_test_gap": gaps})
            return
        say_summary(state, False, status)
        if gaps:
            _say_gaps(gaps, self_reported)
        _say_candidates(state, "Latest improvements", state.improvements[-LATEST:], self_reported)
        _say_candidates(state, "Latest candidates", list(range(len(state.candidates))[-LATEST:]), self_reported)


def _say_gaps(gaps: list["Gap"], self_reported: bool) -> None:
    """Evenly spaced from the first best to the last, since the gap's growth is what matters."""
    shown = evenly_spaced(gaps, LATEST)
    some = f", {len(shown)} of {len(gaps):,}" * (len(shown) < len(gaps))
    say(f"\nValidation and test scores of each new best{some}. A positive gap means that validation flatters it.")
    rows = [
        (
            *(each.candidate, each.evaluations, text.duration(each.seconds)),
            *(text.score(each.validation), text.score(each.test), f"{each.gap:+.4g}"),
        )
        for each in shown
    ]
    say_table(("candidate", "evaluations", "time", "validation" + _MARK * self_reported, "test", "gap"), rows)


def _say_candidates(run: "State", title: str, numbers: list[int], self_reported: bool) -> None:
    rows = []
    for each in (run.candidates[number] for number in numbers):
        note = run.texts[each.plan if each.score is not None else each.feedback]
        parents = "+".join(map(str, each.parents))
        rows.append((each.id, parents, each.operator, each.status, text.score(each.score), text.one_line(note, 60)))
    say(f"\n{title}")
    say_table(("candidate", "parent", "operator", "status", "score" + _MARK * self_reported, "plan or cause"), rows)


def _say_dossier(found: "Dossier", self_reported: bool) -> None:
    say_fields([
        ("Candidate", f"{found.candidate} of {found.run}, from event {found.seq}"),
        ("Status", found.status if found.score is None else f"scored {text.score(found.score)}{_MARK * self_reported}"),
        ("Made by", ", ".join(filter(None, (found.operator, found.model)))),
        ("Parents", ", ".join(map(str, found.parents))),
        ("Context", ", ".join(map(str, found.context))),
        ("Chosen as", found.reason),
        ("Picked", found.picked),
        ("Tags", ", ".join(f"{name} {value}" for name, value in found.tags.items())),
        ("Gene", found.gene),
        ("Plan", found.plan),
        ("Feedback", found.feedback.strip()),
    ])  # fmt: skip
    for each in found.evaluations:
        _section(f"Evaluation: {each.kind}, {each.reason}, {each.status}, {text.duration(each.seconds)}", "")
        numbers = {"score": each.score} | each.metrics | {f"{key} (hidden)": one for key, one in each.hidden.items()}
        more = len(each.cases) - LATEST
        cases = " ".join(map(text.score, each.cases[:LATEST])) + f" and {more:,} more" * (more > 0)
        fields = [(name, text.score(value)) for name, value in numbers.items()]
        say_fields([*fields, ("cases", cases), ("output", each.output.strip())])
    for title, body in (("Program", found.code), ("Change from its parent", found.diff)):
        if body:
            _section(title, body)
    for call in found.calls:
        _section(f"Prompt to {call.model}: {call.purpose}", f"{call.system}\n\n{call.user}")
        _section("Reply", "(none came)" if call.reply is None else call.reply)


def _section(title: str, body: str) -> None:
    say(f"\n--- {title} ---" + f"\n{body.rstrip()}" * bool(body))

"""`show`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import text
from . import options
from .output import say, say_fields, say_json, say_table

if TYPE_CHECKING:
    from ...engine.dossier import Dossier
    from ...engine.state import State

LATEST = 20


@click.command()
@options.a_run
@click.argument("candidate", required=False, type=int)
@options.common
def show(run: str | None, candidate: int | None, db: Path | None, as_json: bool) -> None:
    """Show a run, or all that is known of one candidate."""
    from ...engine.dossier import dossier
    from ...engine.replay import replay
    from ...eventlog.listing import status_of
    from ...eventlog.reader import Log
    from .summary import say_summary

    with Log(db) as log:
        state = replay(log, log.find_run(run)).run
        if candidate is not None:
            (say_json if as_json else _say_dossier)(dossier(log, state, candidate))
            return
        say_summary(state, as_json, status_of(log, state.name))
        if not as_json:
            _say_candidates(state, "Latest improvements", state.improvements[-LATEST:])
            _say_candidates(state, "Latest candidates", list(range(len(state.candidates))[-LATEST:]))


def _say_candidates(run: "State", title: str, numbers: list[int]) -> None:
    rows = []
    for each in (run.candidates[number] for number in numbers):
        note = run.texts[each.plan if each.score is not None else each.feedback]
        parents = "+".join(map(str, each.parents))
        rows.append((each.id, parents, each.operator, each.status, text.score(each.score), text.one_line(note, 60)))
    say(f"\n{title}")
    say_table(("candidate", "parent", "operator", "status", "score", "plan or cause"), rows)


def _say_dossier(found: "Dossier") -> None:
    say_fields([
        ("Candidate", f"{found.candidate} of {found.run}, from event {found.seq}"),
        ("Status", found.status if found.score is None else f"scored {text.score(found.score)}"),
        ("Made by", ", ".join(filter(None, (found.operator, found.model)))),
        ("Parents", ", ".join(map(str, found.parents))),
        ("Context", ", ".join(map(str, found.context))),
        ("Chosen as", found.reason),
        ("Gene", found.gene),
        ("Plan", found.plan),
        ("Feedback", found.feedback.strip()),
    ])  # fmt: skip
    for each in found.evaluations:
        _section(f"Evaluation: {each.kind}, {each.reason}, {each.status}, {text.duration(each.seconds)}", "")
        numbers = {"score": each.score} | each.metrics | {f"{key} (hidden)": one for key, one in each.hidden.items()}
        say_fields([*((name, text.score(value)) for name, value in numbers.items()), ("output", each.output.strip())])
    for title, body in (("Program", found.code), ("Change from its parent", found.diff)):
        if body:
            _section(title, body)
    for call in found.calls:
        _section(f"Prompt to {call.model}: {call.purpose}", f"{call.system}\n\n{call.user}")
        _section("Reply", "(none came)" if call.reply is None else call.reply)


def _section(title: str, body: str) -> None:
    say(f"\n--- {title} ---" + f"\n{body.rstrip()}" * bool(body))

"""What needs saying of a run as it ends: that it has no gain, and why, or that its gain is unchecked."""

from collections import Counter

from ...words import counted
from ..state.limits import evaluations_left
from ..state.state import Candidate, State

RECENT = 200
"""Failures among which the commonest message is looked for."""
_CAUSES = {
    "invalid": "was invalid",
    "crashed": "crashed",
    "timeout": "timed out",
    "out_of_memory": "ran out of memory",
    "unparsable": "could not be read from the reply",
    "cut_off": "was cut off",
    "refused": "was refused by the model",
    "duplicate": "repeated an earlier one",
    "discarded": "was discarded",
}


def outcome(run: State) -> str:
    best, initial = run.best, run.initial
    if best and best is initial and len(run.candidates) == 1:
        return ""
    if best is None:
        return f"Nothing was scored. {_commonest_cause(run)}".strip()
    if best is initial and run.noisy and evaluations_left(run, reserve=0) <= 0:
        return "No gain was shown within --max-evals, so the initial program stays. A higher limit may confirm one."
    if best is initial:
        return f"No gain was shown, so the initial program stays. {_commonest_cause(run)}".strip()
    check = run.checks.get(best.id)
    if check and check.score is None:
        return f"The re-check could not be made ({check.status}), so the score stands unchecked. Resume to try again."
    return ""


def _commonest_cause(run: State) -> str:
    others = [each for each in run.candidates if each.status != "pending" and each is not run.best]
    if not others:
        return ""
    status, count = Counter(each.status for each in others).most_common(1)[0]
    share = f"In {count} of {counted(len(others), 'candidate')}, the program"
    if status == "scored":
        return f"{share} scored no better{', or better only within the noise' * run.noisy}."
    return f"{share} {_CAUSES[status]}{_usual_message(run, [each for each in others if each.status == status])}"


def _usual_message(run: State, failed: list[Candidate]) -> str:
    last_lines = (run.texts[each.feedback].strip().rpartition("\n")[2][:200] for each in failed[-RECENT:])
    message, count = Counter(last_lines).most_common(1)[0]
    return f", most often with: {message}" if message and (count > 1 or len(failed) == 1) else "."

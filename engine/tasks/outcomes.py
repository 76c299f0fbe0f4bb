"""Build outcomes from what jobs return, and merge those of separate cases."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from ...eventlog.events.task import Task
from ...sandbox import Result
from .contract import Outcome

MAX_FEEDBACK = 4000
MAX_OUTPUT = 8000
MAX_METRICS = 64
MAX_PICTURE = 16_000
CASES_IN_FEEDBACK = 3

_MISSING = re.compile(
    r"ModuleNotFoundError|No module named|FileNotFoundError|No such file or directory|PermissionError"
    r"|Permission denied|: (command )?not found|Read-only file system|[Ff]iles? (not )?found"
)
_CASE_LINE = re.compile(r"Case (\d+) scored \S+: .*")


def clip(text: str, limit: int = MAX_FEEDBACK) -> str:
    """Drop the middle of a long text: the first error and the last line both matter."""
    text = text.strip()
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"


def number(value: Any) -> float | None:
    """The value if it is a finite number, and not a bool."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < 1e300 else None


def numbers(values: Any) -> dict[str, float]:
    items = values.items() if isinstance(values, dict) else ()
    finite = [(str(name)[:80], found) for name, value in items if (found := number(value)) is not None]
    return dict(finite[:MAX_METRICS])


def printed(result: Result) -> str:
    return clip("\n".join(filter(None, (result.stdout.strip(), result.stderr.strip()))), MAX_OUTPUT)


def lacks_something(text: str) -> bool:
    """True if an error's text blames a missing module, file or right, which no edit to a program mends."""
    return bool(_MISSING.search(text))


def lacks_a_tool(text: str) -> bool:
    """As `lacks_something`, but only in the words of a shell or of Python, for text that need not be an error."""
    return bool(re.search(r"No module named|No such file or directory|sh: .*: (command )?not found", text))


def bad_score(name: str, value: Any, output: str = "") -> Outcome:
    """A score that is no number at all is the evaluator's mistake. NaN or infinity may be the program's."""
    if isinstance(value, int | float):
        return Outcome("invalid", feedback=f"The score is {value!r:.40}, not a finite number.", output=output)
    fault = f"The evaluator gave {value!r:.80} as `{name}`, which must be a number."
    return Outcome("invalid", feedback=fault, fault=fault, output=output)


def failure(result: Result) -> Outcome:
    """The outcome of a candidate's job that did not end well."""
    assert result.status != "ok"
    error = result.error or result.status
    if result.exception is None and result.stderr.strip():
        error = f"{error}\n{result.stderr}"
    feedback = clip(error)
    fault = feedback if result.status == "crashed" and lacks_something(error) else ""
    return Outcome(result.status, feedback=feedback, output=printed(result), fault=fault)


def rejection(feedback: str, errors: str, output: str) -> Outcome:
    """The outcome of a failure that an evaluator caught itself, and reported as a result."""
    feedback = feedback or clip(output, 1500) or "The evaluator rejected the program."
    fault = clip(errors or output) if lacks_something(errors or output) else ""
    status: Literal["timeout", "crashed", "invalid"] = "invalid"
    if re.search(r"\btime[d ]*out\b|TimeoutError|TimeoutExpired", errors.strip().rpartition("\n")[2], re.I):
        status = "timeout"
    elif "Traceback (most recent call last)" in errors:
        status = "crashed"
    return Outcome(status, feedback=feedback, output=output, fault=fault)


def from_verdict(verdict: Mapping[str, Any]) -> Outcome:
    """The outcome of one check: `score`, and any of `metrics`, `feedback` and `picture`."""
    score, feedback = number(verdict.get("score")), clip(str(verdict.get("feedback") or ""))
    if score is None:
        return bad_score("score", verdict.get("score"))
    picture = _drawable(verdict.get("picture"))
    return Outcome("scored", score, numbers(verdict.get("metrics")), feedback=feedback, picture=picture)


def _drawable(picture: Any) -> str:
    try:
        text = json.dumps(picture, separators=(",", ":"), allow_nan=False) if picture else ""
    except ValueError:
        return ""
    return text if len(text) <= MAX_PICTURE else ""


def merge_cases(task: Task, scored: Mapping[int, Outcome], earlier: Outcome | None) -> Outcome:
    """One outcome for all the cases run so far. It does not depend on the steps in which they were run."""
    before = {case: score for case, score in enumerate(earlier.cases if earlier else ()) if score is not None}
    scores = before | {case: outcome.score or 0.0 for case, outcome in scored.items()}
    parts = {case: (1, outcome) for case, outcome in scored.items()}
    lines = {
        case: f"Case {case} scored {scores[case]:.6g}: {clip(outcome.feedback, 600)}".replace("\n", " ")
        for case, outcome in scored.items()
        if outcome.feedback
    }
    if earlier:
        parts[min(before)] = (len(before), earlier)
        found = map(_CASE_LINE.fullmatch, earlier.feedback.split("\n"))
        lines |= {int(line[1]): line[0] for line in found if line and int(line[1]) in before}
    sign = 1 if task.direction == "maximize" else -1
    worst = sorted(lines, key=lambda case: (sign * scores[case], case))[:CASES_IN_FEEDBACK]
    return replace(
        parts[min(parts)][1],
        score=math.fsum(scores.values()) / len(scores),
        cases=tuple(scores.get(case) for case in range(task.cases)),
        metrics=_means([(weight, outcome.metrics) for weight, outcome in parts.values()]),
        hidden=_means([(weight, outcome.hidden) for weight, outcome in parts.values()]),
        feedback="\n".join(lines[case] for case in worst),
        fault=next((outcome.fault for _, (_, outcome) in sorted(parts.items()) if outcome.fault), ""),
    )


def _means(parts: list[tuple[int, dict[str, float]]]) -> dict[str, float]:
    """Weighted means of the values that every part has."""
    total = sum(weight for weight, _ in parts)
    shared = [name for name in parts[0][1] if all(name in values for _, values in parts)]
    return {name: math.fsum(weight * values[name] for weight, values in parts) / total for name in shared}

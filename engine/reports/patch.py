"""A candidate as a change to the user's files: a diff, and the words of a commit message."""

import difflib
import io
from collections.abc import Mapping
from textwrap import fill

from ...eventlog.events import EvaluationFinished
from ...eventlog.reader import Log
from ...words import counted
from ..errors import InputError
from ..programs.bundle import BundleError, split
from ..programs.regions import split_lines
from ..state.state import Candidate, State
from ..tasks.folder import relative_name
from ..tasks.repository.spec import FORMAT, RepositorySpec
from ..tasks.repository.style import write_lines
from ..tasks.repository.targets import edited_files, recorded_targets
from ..tasks.spec import recorded_spec

MAX_SUBJECT = 72

Change = Mapping[str, tuple[bytes, bytes]]
"""Each file's content before and after."""


def files_of(run: State, code: str) -> dict[str, str]:
    """A program's files, whole, where the program has only a part of each. Raises `BundleError`."""
    if run.task.format != FORMAT:
        return split(run.task, code)
    return {name: after.decode(errors="surrogateescape") for name, (_, after) in _contents(run, code).items()}


def change_of(run: State, candidate: Candidate) -> Change:
    if not (run.task.initial and candidate.code):
        raise InputError(f"Run '{run.name}' has no initial program and winner to compare. Use `evolog best -o`.")
    try:
        contents = _contents(run, run.texts[candidate.code])
    except BundleError as error:
        raise InputError(f"Candidate {candidate.id} cannot be written as files: {error}") from None
    return {relative_name(name): both for name, both in contents.items() if both[0] != both[1]}


def _contents(run: State, code: str) -> Change:
    task, texts = run.task, split(run.task, code)
    if task.format == FORMAT:
        targets, before = recorded_targets(task, run.texts.raw)
        return {name: (before[name], after) for name, after in edited_files(targets, before, texts).items()}
    initial = split(task, run.texts[task.initial])
    before = {name: run.texts.raw(task.files[name]) if name in task.files else initial[name].encode() for name in texts}
    return {name: (before[name], write_lines(before[name], split_lines(texts[name]))) for name in texts}


def unified_diff(change: Change) -> bytes:
    """Without git's own header, under which `git apply` in a subfolder would skip the files."""
    lines: list[bytes] = []
    for name, contents in change.items():
        before, after = (io.BytesIO(content).readlines() for content in contents)
        old, new = (f"{side}/{name}".encode() + b"\t" * (" " in name) for side in "ab")
        lines += difflib.diff_bytes(difflib.unified_diff, before, after, old, new)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def commit_message(log: Log, run: State, winner: Candidate) -> str:
    spec = recorded_spec(RepositorySpec, run.task.spec) if run.task.format == FORMAT else RepositorySpec()
    what = ", ".join(target.rpartition("::")[2] for target in spec.targets) or run.task.program
    score, margin, start = winner.score or 0, winner.margin, run.initial.score if run.initial else None
    check = run.checks.get(winner.id)
    fresh = "taken after the search had chosen it" if check and check.score is not None else "taken during the search"
    interval = f" (95% interval: {score - margin:.4g} to {score + margin:.4g})" if margin else ""
    results = [
        record.event for record in log.about(run.name, winner.id) if isinstance(record.event, EvaluationFinished)
    ]
    if pairs := sum(len(result.pairs) for result in results[-max(1, winner.repeats) :]):
        subject = f"Speed up {what} by {score:.2f}x"
        method = (
            f"{f'`{spec.bench}`' if spec.bench else 'The program'} runs {score:.4g} times as fast{interval}. "
            f"That rests on {counted(pairs, 'pair')} of fresh processes, old and new code in random order, {fresh}."
        )
    else:
        subject = f"Improve {spec.metric or 'the score'} in {what}"
        measure = f"{spec.metric}, as `{spec.bench}` prints it," if spec.metric else "The score"
        before = "" if start is None else f" from {start:.6g}"
        count = counted(max(1, winner.repeats), "measurement")
        method = f"{measure} goes{before} to {score:.6g}{interval}, by {count} {fresh}."
    checks = [f"`{spec.test}` passes."] * bool(spec.test) + [f"The gain also shows in `{spec.holdout}`."] * bool(
        spec.holdout and check
    )
    paragraphs = [
        *_plans(run, winner),
        " ".join([method, *checks]),
        f"Found by evolog: run {run.name}, candidate {winner.id}.",
    ]
    subject = subject if len(subject) <= MAX_SUBJECT else subject.replace(what, counted(len(spec.targets), "target"))
    return (
        "\n\n".join(
            [subject, *(fill(text, MAX_SUBJECT, break_long_words=False, break_on_hyphens=False) for text in paragraphs)]
        )
        + "\n"
    )


def _plans(run: State, winner: Candidate) -> list[str]:
    """What the last few steps to the winner set out to do, the earliest first."""
    line = [winner]
    while len(line) < 5 and line[0].parent is not None:
        line.insert(0, run.candidates[line[0].parent])
    return [plan for each in line if (plan := " ".join(run.texts[each.plan].split())[:500])]

"""Which step wrote each line of a program, with what plan, and what it gained."""

import msgspec

from ...eventlog.listing import list_runs
from ...eventlog.reader import Log
from ..errors import InputError
from ..programs.bundle import BundleError, split
from ..programs.regions import split_lines
from .ancestry import Ancestor, Ancestry


class Origin(msgspec.Struct, frozen=True):
    """A step in a program's ancestry."""

    candidate: int
    gain: float | None
    """On its nearest scored ancestor, positive if it is better. None without two scores to compare."""
    new_best: bool
    """Whether the run judged it a real gain on all before it."""
    operator: str
    model: str | None
    plan: str


class BlameLine(Origin, frozen=True):
    file: str
    line: int
    """In its file, from 1."""
    text: str


def blame(log: Log, run: str | None = None, candidate: int | None = None) -> list[BlameLine]:
    """Of the run's best program, unless a candidate is named."""
    ancestry = Ancestry(log, log.find_run(run))
    candidate = best_candidate(log, ancestry.run) if candidate is None else candidate
    origins: dict[int, Origin] = {}
    for step in ancestry.steps(candidate):
        if step.written:
            origins |= dict.fromkeys(step.written, origin(ancestry, step.ancestor))
    try:
        files = split(ancestry.task, log.texts[ancestry[candidate].code])
    except BundleError:
        files = {ancestry.task.program: log.texts[ancestry[candidate].code]}
    # The files' lines come in order among the program's, which has their headers too.
    remaining = enumerate(ancestry.lines(candidate))
    return [
        BlameLine(**msgspec.structs.asdict(origins[place]), file=name, line=number, text=text)
        for name, content in files.items()
        for number, text in enumerate(split_lines(content), 1)
        for place in [next(place for place, line in remaining if line == text)]
    ]


def best_candidate(log: Log, run: str) -> int:
    if (best := list_runs(log, run)[0].best_candidate) is None:
        raise InputError(f"Run '{run}' has no scored candidate. Name a candidate.")
    return best


def origin(ancestry: Ancestry, step: Ancestor) -> Origin:
    log, gain = ancestry.log, None
    before = next((each.score for each in ancestry.earlier(step.candidate) if each.score is not None), None)
    if step.score is not None and before is not None:
        gain = before - step.score if ancestry.task.direction == "minimize" else step.score - before
    announced = log.rows("SELECT 1 FROM improvements WHERE run = ? AND candidate = ?", (ancestry.run, step.candidate))
    return Origin(
        step.candidate, gain, bool(announced and step.candidate), step.operator, step.model, log.texts[step.plan]
    )

"""A diff of two runs or candidates, with the candidates that it leads to."""

from typing import NamedTuple

from ....engine.reports.differences import CandidateDiff, RunDiff, Side, diff
from ....eventlog.listing import list_runs
from ....eventlog.reader import Log


class Comparison(NamedTuple):
    diff: RunDiff | CandidateDiff
    sides: list[Side]


def compare(log: Log, pair: tuple[str, str]) -> Comparison:
    found = diff(log, *pair)
    if isinstance(found, CandidateDiff):
        return Comparison(found, list(found.candidates))
    diverged = found.divergence.candidate if found.divergence else None
    select = "SELECT score FROM candidates WHERE run = ? AND candidate = ?"
    sides = [
        Side(run, candidate, score, what)
        for run in found.runs
        for what, candidate in (("where they part", diverged), ("its best", list_runs(log, run)[0].best_candidate))
        if candidate is not None
        for (score,) in log.rows(select, (run, candidate))
    ]
    return Comparison(found, sides)

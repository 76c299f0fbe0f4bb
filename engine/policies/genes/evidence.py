"""What a candidate achieved, and what many of them say about a gene."""

import math
from collections.abc import Iterable

import msgspec

from ....eventlog.events import Evidence, Tally
from ...programs.edits import fingerprint
from ...registry import reads_prompts
from ...state.state import Candidate, State

VALID, ALL = 3, 4
"""The checkpoints, in order: a new program, one that runs to its end, a valid one, one that beats its parent."""
Z95, Z99 = 1.96, 2.576

_PASSED = {"crashed": 1, "timeout": 1, "out_of_memory": 1, "invalid": 2, "scored": VALID, "discarded": VALID}
"""An allocator discards what it does not expect to win, and has seen no fault in."""


class Estimate(msgspec.Struct, frozen=True):
    value: float
    low: float
    high: float


def original(run: State, candidate: Candidate) -> Candidate:
    """The first candidate with its program."""
    if candidate.status != "duplicate" or not candidate.code:
        return candidate
    return run.candidates[run.programs.get(fingerprint(run.texts[candidate.code]), candidate.id)]


def passed(run: State, candidate: Candidate, since: int | None = None) -> int | None:
    """The checkpoints that it passed, or None if no model wrote it.

    Within an experiment that began at candidate `since`, a repeated program fares as it did the first time.
    Otherwise whichever side happened to be written second would lose.
    """
    if not reads_prompts(candidate.model) or (candidate.status == "discarded" and not candidate.code):
        return None
    first = candidate if since is None else original(run, candidate)
    if since is not None and (first.id < since or first is run.initial):
        return 0
    before = None if candidate.parent is None else run.candidates[candidate.parent].score
    return ALL if run.improves(first.score, before) else _PASSED.get(first.status, 0)


def tally(levels: Iterable[int]) -> Tally:
    count = list(levels).count
    return count(0), count(1), count(2), count(3), count(4)


def pass_rate(counts: Tally) -> float:
    return sum(level * count for level, count in enumerate(counts)) / (ALL * sum(counts))


def with_batch(evidence: Evidence, treated: Tally, controls: Tally) -> Evidence:
    """Mantel-Haenszel weights. Runs differ in how hard they are, so arms are compared only within a batch."""
    ours, theirs = sum(treated), sum(controls)
    if not ours or not theirs:
        return evidence
    weight = ours * theirs / (ours + theirs)
    return Evidence(
        treated=_added(evidence.treated, treated),
        controls=_added(evidence.controls, controls),
        weight=evidence.weight + weight,
        difference=evidence.difference + weight * (pass_rate(treated) - pass_rate(controls)),
        treated_leverage=evidence.treated_leverage + weight**2 / ours,
        control_leverage=evidence.control_leverage + weight**2 / theirs,
    )


def effect(evidence: Evidence, z: float = Z95) -> Estimate | None:
    """The change in pass rate that the gene brings."""
    if not evidence.weight:
        return None
    variance = evidence.treated_leverage * _variance(evidence.treated)
    variance += evidence.control_leverage * _variance(evidence.controls)
    return _around(evidence.difference / evidence.weight, z * math.sqrt(variance) / evidence.weight, -1)


def rate(counts: Tally) -> Estimate | None:
    if not sum(counts):
        return None
    return _around(pass_rate(counts), Z95 * math.sqrt(_variance(counts) / sum(counts)), 0)


def points(estimate: Estimate | None) -> str:
    if estimate is None:
        return "not measured"
    return "{:+} points ({:+} to {:+})".format(*(round(100 * each) for each in msgspec.structs.astuple(estimate)))


def _added(one: Tally, other: Tally) -> Tally:
    return one[0] + other[0], one[1] + other[1], one[2] + other[2], one[3] + other[3], one[4] + other[4]


def _variance(counts: Tally) -> float:
    """With one worst and one best outcome added, so that a few candidates that happen to agree are not certainty."""
    padded = _added(counts, (1, 0, 0, 0, 1))
    mean = pass_rate(padded)
    return sum(count * (level / ALL - mean) ** 2 for level, count in enumerate(padded)) / (sum(padded) - 1)


def _around(value: float, margin: float, least: float) -> Estimate:
    return Estimate(value, max(least, value - margin), min(1, value + margin))

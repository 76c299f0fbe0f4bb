"""Which experiment to run next. It depends only on the evidence, so an interrupted probe goes on where it was."""

from collections.abc import Sequence

import msgspec

from ....analysis.contrasts import MIN_RUNS, Contrast, differs_in
from ....analysis.evidence import Evidence
from ....analysis.regimes import Verdict
from ....analysis.traces import Configuration

METHODS = ("greedy", "map-elites", "best-of-n")
"""They differ most in what they show a generator: fresh drafts, varied parents, and only the best."""
OTHER_METHODS = 2
OTHER_GENERATORS = 2
MAX_REPEATS = 7
SPARE_RUNS = 6
"""The default budget has room for this many runs, and three for each rival."""


class Experiment(msgspec.Struct, frozen=True):
    configuration: Configuration
    candidates: int
    purpose: str
    longer: bool = False
    """A fork that goes on from the end of the run, instead of a run from the start."""


def default_budget(candidates: int, rivals: int) -> int:
    return candidates * (SPARE_RUNS + MIN_RUNS * rivals)


def next_experiment(
    evidence: Evidence, verdict: Verdict, rivals: Sequence[Configuration], continued: bool
) -> Experiment | None:
    """The cheapest step toward a firm verdict, or None if there is one or more runs are unlikely to bring one.

    `continued` says that a probe has already forked the run to let it go on.
    """
    own, repeats, length = evidence.configuration, evidence.reach.runs, evidence.candidates
    known = {each.rival: each for each in evidence.contrasts if not each.forked}
    repeat = Experiment(own, length, "a repeat with a new seed")

    def of(rival: Configuration) -> Experiment:
        difference = differs_in(own, rival)
        assert difference
        return Experiment(rival, length, f"a run with {difference[1]} as the {difference[0]}")

    def runs(rival: Configuration) -> int:
        return known[rival].runs if rival in known else 0

    if verdict.cause == "early":
        return None
    if verdict.cause == "maximum" or (evidence.saturated and repeats < MIN_RUNS):
        return repeat if verdict.provisional and repeats < MAX_REPEATS else None
    if verdict.cause == "rising" and not evidence.reach.longer and not continued:
        return Experiment(own, length, "a fork that goes on for as long again", longer=True)
    if untried := [rival for rival in rivals if not runs(rival)]:
        return of(untried[0])
    if not verdict.provisional:
        return None
    for contrast in _worth_pursuing(evidence, verdict, rivals):
        if min(contrast.runs, repeats) < MAX_REPEATS:
            return of(contrast.rival) if contrast.runs <= repeats else repeat
    if verdict.cause in ("rising", "unusable") and repeats < MIN_RUNS + 2:
        return repeat
    if verdict.cause == "rival":  # What is missing is that the other methods do no better.
        rivals = [rival for rival in rivals if rival.models == own.models]
    least = min((own, *rivals), key=lambda each: repeats if each == own else runs(each))
    if least == own:
        return repeat if repeats < MIN_RUNS else None
    return of(least) if runs(least) < MIN_RUNS else None


def _worth_pursuing(evidence: Evidence, verdict: Verdict, rivals: Sequence[Configuration]) -> list[Contrast]:
    """Rivals that are ahead, but not yet firmly. Once a generator is, only a method can still change the verdict."""
    settled = verdict.rival is not None and verdict.rival.standing == "better"
    ahead = [
        each
        for each in evidence.contrasts
        if each.rival in rivals and each.standing in ("likely better", "maybe better") and not each.forked
        if not settled or each.component == "mechanism"
    ]
    return sorted(ahead, key=lambda each: (each != verdict.rival, -each.gain))

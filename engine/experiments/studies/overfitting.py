"""The validation and test scores of each run's new bests, for the report."""

from collections.abc import Sequence

from ....analysis.arms import Group
from ....analysis.curves import Curve
from ....eventlog.reader import Log
from ...loop.replay import state_at
from ...reports.holdout import gap_over_time

_HAS_TEST_SCORES = "SELECT 1 FROM evaluations WHERE run = ? AND test_score IS NOT NULL LIMIT 1"


def held_out_curves(log: Log, groups: Sequence[Group]) -> dict[str, Curve]:
    """By run: how many candidates it had proposed at each new best, and that one's validation-test gap."""
    curves: dict[str, Curve] = {}
    for trace in (trace for group in groups for traces in group.arms.values() for trace in traces):
        if log.rows(_HAS_TEST_SCORES, (trace.run,)):
            places = {step.candidate: step.proposed for step in trace.steps}
            gaps = gap_over_time(log, state_at(log, trace.run))
            curves[trace.run] = [(places[each.candidate], each.gap) for each in gaps if each.candidate in places]
    return curves

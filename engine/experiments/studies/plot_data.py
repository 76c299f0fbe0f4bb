"""What the report plots beyond scores: held-out gaps, and the fronts of objectives."""

from collections.abc import Sequence

from ....analysis.arms import Group
from ....analysis.curves import Curve, Front
from ....analysis.pareto import Point, admit
from ....eventlog.reader import Log
from ...loop.replay import state_at
from ...reports.holdout import gap_over_time
from ...state.objectives import objectives_of, point

_HAS_TEST_SCORES = "SELECT 1 FROM evaluations WHERE run = ? AND test_score IS NOT NULL LIMIT 1"


def held_out_curves(log: Log, groups: Sequence[Group]) -> dict[str, Curve]:
    """By run: how many candidates it had proposed at each new best, and that one's validation-test gap."""
    curves: dict[str, Curve] = {}
    for trace in (trace for group in groups for trace in group.traces):
        if log.rows(_HAS_TEST_SCORES, (trace.run,)):
            places = {step.candidate: step.proposed for step in trace.steps}
            gaps = gap_over_time(log, state_at(log, trace.run))
            curves[trace.run] = [(places[each.candidate], each.gap) for each in gaps if each.candidate in places]
    return curves


def fronts(log: Log, groups: Sequence[Group]) -> dict[str, Front]:
    """By run, among the candidates that its comparison counts."""
    found = {}
    for group, trace in ((each, trace) for each in groups for trace in each.traces):
        if trace.settings.get("objectives"):
            run, members = state_at(log, trace.run), dict[int, Point]()
            for step in filter(group.measure.counts, trace.steps):
                if merits := point(run, run.candidates[step.candidate]):
                    admit(members, step.candidate, merits)
            found[trace.run] = {
                objective: sorted((objective.judge.merit(each[axis]), run.merit(each[0])) for each in members.values())
                for axis, objective in enumerate(objectives_of(run), 1)
            }
    return found

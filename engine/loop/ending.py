"""The end of a run: its winner is evaluated once more, and gives way to the next if it does not hold."""

import sys

from ...eventlog import events as ev
from ..state.limits import evaluations_left, out_of_time, reached_target
from ..state.state import RECHECK, State
from .evaluating import seed_for

MOST_CHECKS = 10


def judge_recheck(run: State) -> ev.Event | None:
    if result := run.overturned:
        return ev.CandidateSettled(result.candidate, result.status, result.score, feedback=result.feedback)
    if (result := run.recheck) is None:
        return None
    winner = run.candidates[result.candidate]
    assert winner.score is not None
    tolerance = max(run.settings.recheck_tolerance * abs(winner.score), 3 * (winner.spread or 0))
    tolerance = min(tolerance, sys.float_info.max)
    held = result.score is not None and run.merit(winner.score) - run.merit(result.score) <= tolerance
    return ev.WinnerChecked(winner.id, held, winner.score, result.status, result.score, tolerance)


def finish(run: State, ending: ev.SearchEnded) -> ev.Event | None:
    if run.failure:
        return ev.RunFinished("failed", run.failure)
    best = run.best
    cut_short = ending.status == "failed" or run.stops > (ending.rule == "stop") or out_of_time(run)
    if not cut_short:
        if run.flight.evaluations:
            return None
        if ending.rule == "target" and not reached_target(run):
            return ev.SearchReopened("The candidate that reached the target did not hold on its re-check.")
        if ending.rule == "saturated" and run.checks_made and not _held(run):
            return ev.SearchReopened("The candidate that reached the maximum did not hold on its re-check.")
        if best and best.id not in run.checks and run.checks_made < MOST_CHECKS and evaluations_left(run) >= 0:
            return ev.EvaluationRequested(best.id, "full", RECHECK, seed_for(run, best.id, RECHECK))
    return ev.RunFinished(ending.status, ending.reason)


def _held(run: State) -> bool:
    check = run.checks.get(run.best.id) if run.best else None
    return check is not None and check.held

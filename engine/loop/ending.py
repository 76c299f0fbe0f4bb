"""The end of a run: the winner is measured afresh against the initial program, and gives way if it shows no gain."""

from ...analysis.noise import UNKNOWN, Estimate, finite, is_hopeless, spread
from ...analysis.speedups import is_timed_in_vain
from ...eventlog import events as ev
from ..state.limits import evaluations_left, out_of_time, reached_target
from ..state.objectives import wins_on_objectives
from ..state.state import RECHECK, TOLD, Candidate, Sample, State
from ..state.steps.best import exact_judge, successor
from . import confirming
from .evaluating import seed_for
from .outcome import outcome

MAX_CHECKS = 10
MIN_MEASUREMENTS = 3
"""Of a noisy winner. Its score and interval rest on these alone, so that the luck which chose it plays no part."""
RISK = 0.01
"""Of finding a gain in a winner that has none, at each step."""
RISK_UNCONFIRMED = 0.0002
"""The same for one that was chosen before the noise showed. This is its only test, and up to ten may take it."""


def finish(run: State, ending: ev.SearchEnded) -> ev.Event | None:
    if run.failure:
        return ev.RunFinished("failed", run.failure)
    cut_short = is_cut_short(run, ending)
    if run.flight.evaluations and not cut_short:
        return None
    if event := _new_verdict(run) or _check_winner(run, cut_short):
        return event
    if not cut_short:
        if ending.rule == "target" and not reached_target(run):
            return ev.SearchReopened("The candidate that reached the target did not hold on its re-check.")
        if ending.rule == "saturated" and run.checks_made and not _holds_maximum(run):
            return ev.SearchReopened("The candidate that reached the maximum did not hold on its re-check.")
    return ev.RunFinished(ending.status, ending.reason, "" if ending.status == "failed" else outcome(run))


def is_cut_short(run: State, ending: ev.SearchEnded) -> bool:
    return (
        ending.status == "failed" or run.stops > (ending.rule == "stop") or (out_of_time(run) and ending.rule != TOLD)
    )


def may_clean_up(run: State, ending: ev.SearchEnded) -> bool:
    """Only before the re-check, and only where the user has not asked for the end to come by a certain time."""
    return not (run.final or run.stops or is_cut_short(run, ending) or ending.rule in ("max_time", TOLD))


def _check_winner(run: State, cut_short: bool) -> ev.Event | None:
    best = run.best
    if best is None or best.id in run.checks:
        return None
    can_measure = not cut_short and evaluations_left(run, reserve=0) > 0 and run.checks_made < MAX_CHECKS
    again = _next_to_measure(run, best)
    if again is not None and can_measure:
        seed = seed_for(run, again, f"{RECHECK} {run.samples.get(again, Sample()).tries}")
        return ev.EvaluationRequested(again, "full", RECHECK, seed)
    if _final(run, best.id).tries:
        return _checked(run, best, complete=again is None)
    if run.noisy and not _is_trusted(run, best):  # It was chosen before the noise showed, and there is no time left.
        trusted = [each for each in map(run.candidates.__getitem__, run.ranking) if _is_trusted(run, each)]
        if heir := successor(run, trusted):
            return ev.BestChanged(heir.id, heir.score)
    return None


def _is_trusted(run: State, candidate: Candidate) -> bool:
    return candidate is run.initial or (candidate.repeats > 0 and not candidate.passed_over)


def _next_to_measure(run: State, best: Candidate) -> int | None:
    """The winner and the initial program take turns, so that a slow spell falls on both."""
    ours, fixed = _final(run, best.id), run.settings.noise_repeats
    if not ours.tries:
        return best.id
    if not run.noisy or best is run.initial or ours.lost >= confirming.MAX_LOST or _failure(run, best):
        return None
    initial = _rival(run, best)
    if initial and confirming.known_score(run, initial.id) is None:
        theirs = _final(run, initial.id)
        if len(theirs.scores) < len(ours.scores) and theirs.lost < confirming.MAX_LOST:
            return initial.id
    count = len(ours.scores)
    if count < (fixed or MIN_MEASUREMENTS * (1 if _is_trusted(run, best) else 2)):
        return best.id
    if fixed or initial is None or count >= confirming.MAX_MEASUREMENTS:
        return None
    gain = _gain(run, ours, initial)
    if gain.exceeds(0, _risk(run, best)):
        return None
    if ours.pairs:
        return None if is_timed_in_vain(confirming.score_of(ours), 1, count) else best.id
    deviation = confirming.deviation(ours.scores, _final(run, initial.id).scores)
    return None if is_hopeless(gain.value, deviation / 2, count) else best.id


def _checked(run: State, best: Candidate, complete: bool) -> ev.WinnerChecked:
    assert best.score is not None and run.recheck
    final, initial = _final(run, best.id), _rival(run, best)
    noise = max(best.spread or 0, spread(final.scores))
    tolerance = finite(max(run.settings.recheck_tolerance * abs(best.score), 3 * noise, best.margin or 0))
    if _failure(run, best) or not final.scores:
        return ev.WinnerChecked(best.id, False, best.score, run.recheck.status, None, tolerance)
    score, interval, shown = confirming.score_of(final).value, None, None
    if initial:
        gain = _gain(run, final, initial)
        interval = ev.Interval(gain.value, *gain.bounds()) if gain.error < UNKNOWN else None
        shown = _is_shown(run, best, initial, gain, complete)
    held = shown is not False and run.judge.gain(best.score, score) <= tolerance
    return ev.WinnerChecked(best.id, held, best.score, "scored", score, tolerance, interval, shown)


def _is_shown(run: State, best: Candidate, initial: Candidate, gain: Estimate, complete: bool) -> bool:
    assert initial.score is not None
    if gain.value <= (least := exact_judge(run).least_gain(initial.score)):
        return gain.value >= -least and not run.noisy and wins_on_objectives(run, best.metrics, initial.metrics)
    if not run.noisy or gain.exceeds(0, _risk(run, best)):
        return True
    if complete and len(_final(run, best.id).scores) >= MIN_MEASUREMENTS:
        return False
    # The limits or the machine left too few measurements, so those that confirmed it must count too.
    ours, theirs = run.samples[best.id], confirming.sample_of(run, initial.id)
    if len(ours.scores) == 1 and not spread(theirs.scores):  # Only its first score can tell how much it varies.
        assert best.score is not None
        return Estimate(gain.value, spread([*ours.scores, best.score])).exceeds(0, RISK)
    return confirming.gain_between(run, ours, initial.id, theirs).exceeds(0, RISK)


def _risk(run: State, best: Candidate) -> float:
    if run.settings.noise_repeats is not None:
        return confirming.RISK_IN_ONE_STEP
    return RISK if _is_trusted(run, best) else RISK_UNCONFIRMED


def _gain(run: State, ours: Sample, initial: Candidate) -> Estimate:
    """Against the initial program's fresh measurements, if there are enough."""
    if not run.noisy:
        return Estimate(finite(run.judge.gain(ours.scores[0], initial.score)))
    theirs = _final(run, initial.id)
    if len(theirs.scores) < 2:
        theirs = confirming.sample_of(run, initial.id)
    return confirming.gain_between(run, ours, initial.id, theirs)


def _new_verdict(run: State) -> ev.CandidateSettled | None:
    """A checked program takes the score that its fresh measurements gave."""
    for number, final in run.final.items():
        candidate, check = run.candidates[number], run.checks.get(number)
        if candidate is run.initial:
            due = run.noisy and run.best_id in run.checks
        else:
            due = check is not None and check.score is not None
        if not due or candidate.score is None or not final.scores:
            continue
        new_best = False if check and check.shown is False else None
        if run.noisy:
            sample = run.samples[number] if candidate is run.initial else final
            verdict = confirming.scored(run, number, sample, candidate.feedback, new_best)
        else:
            score = candidate.score if check and check.held else final.scores[0]
            verdict = ev.CandidateSettled(number, "scored", score, None, candidate.feedback, new_best=new_best)
        newly_passed_over = new_best is False and not candidate.passed_over
        if newly_passed_over or (verdict.score, verdict.repeats) != (candidate.score, candidate.repeats):
            return verdict
    return None


def _failure(run: State, best: Candidate) -> bool:
    """Whether its latest measurement shows it to be wrong."""
    result = run.recheck
    return result is not None and result.candidate == best.id and confirming.is_failure(result)


def _rival(run: State, best: Candidate) -> Candidate | None:
    initial = run.initial
    return initial if initial and initial is not best and initial.score is not None else None


def _final(run: State, candidate: int) -> Sample:
    return run.final.get(candidate, Sample())


def _holds_maximum(run: State) -> bool:
    return run.best is not None and not run.improves(run.task.max_score, run.best_score)

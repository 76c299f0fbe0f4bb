"""Telling a gain from noise: a would-be best is measured again, in steps, until the gain is shown or plainly absent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ...analysis.noise import UNKNOWN, Estimate, estimate, is_hopeless, mean, spread
from ...analysis.speedups import MIN_SPEEDUP, estimate_speedup, is_timed_in_vain
from ...eventlog import events as ev
from ..state.state import INITIAL, Sample, State, Work
from ..state.steps.best import exact_judge, measurements, unselected

INITIAL_MEASUREMENTS = 4
"""Of a noisy initial program. Two show whether it is."""
MAX_MEASUREMENTS = 16
MAX_LOST = 2
RISK = 0.0025
"""Of confirming a program that is no better, at each step."""
RISK_IN_ONE_STEP = 0.025
"""The same, where `noise_repeats` fixes the count."""

Finding = Literal["gain", "no gain", "unclear"]


def next_to_measure(run: State, work: Work) -> int | None:
    """Who must be measured again before a scored candidate gets its verdict: it, the best program, or nobody."""
    candidate, fixed, scores = run.candidates[work.candidate], run.settings.noise_repeats, measurements(work)
    lost = sum(result.kind == "full" for result in work.results) - len(scores)
    if not scores or lost >= MAX_LOST:
        return None
    if candidate.operator == INITIAL:
        wanted = fixed + 1 if fixed is not None else INITIAL_MEASUREMENTS if run.noisy else 2
        return candidate.id if len(scores) + lost < wanted else None
    if not run.noisy:
        return None
    if fixed is not None:
        begun = len(scores) > 1 or exact_judge(run).improves(scores[0], _bar(run))
        return candidate.id if begun and len(scores) <= fixed else None
    if finding(run, work) != "unclear":
        return None
    if run.best is None or (run.best is run.initial and run.task.baseline is not None):
        return candidate.id
    # What is spent on the best program serves every later comparison too, so it is kept a little ahead.
    rival = run.samples.get(run.best.id, Sample())
    behind = len(rival.scores) < min(len(scores) + 1, MAX_MEASUREMENTS) and rival.lost < MAX_LOST
    return run.best.id if behind else candidate.id


def finding(run: State, work: Work) -> Finding:
    """What the measurements so far say of a candidate, against the best program."""
    scores, bar = measurements(work), _bar(run)
    fresh = unselected(run.candidates[work.candidate], work)
    if run.best is None or bar is None:
        is_known = len(fresh.scores) >= INITIAL_MEASUREMENTS - 1 or (fresh.scores and not spread(scores))
        return "gain" if is_known else "unclear"
    judge, rival = exact_judge(run), sample_of(run, run.best.id)
    if fresh.scores and judge.improves(mean(scores), bar):
        gain = gain_between(run, fresh, run.best.id, rival)
        risk = RISK if run.settings.noise_repeats is None else RISK_IN_ONE_STEP
        floor = 0 if run.task.baseline is None else MIN_SPEEDUP * bar
        if gain.exceeds(floor, risk) and judge.improves(score_of(fresh).value, bar):
            return "gain"
    if len(fresh.scores) >= MAX_MEASUREMENTS:
        return "no gain"
    if fresh.pairs:
        hopeless = is_timed_in_vain(score_of(Sample.of(work.results)), bar + judge.least_gain(bar), len(scores))
    else:
        lead = judge.gain(mean(scores), bar)
        hopeless = lead <= judge.least_gain(bar) or is_hopeless(lead, deviation(scores, rival.scores), len(scores))
    return "no gain" if hopeless else "unclear"


def score_of(sample: Sample, alike: Sequence[float] = ()) -> Estimate:
    return estimate_speedup(sample.pairs, sample.scores) if len(sample.pairs) > 1 else estimate(sample.scores, alike)


def gain_between(run: State, ours: Sample, other: int, theirs: Sample) -> Estimate:
    known = known_score(run, other)
    lead = score_of(ours, theirs.scores) - (score_of(theirs, ours.scores) if known is None else Estimate(known))
    return replace(lead, value=run.merit(lead.value))


def deviation(scores: list[float], others: list[float]) -> float:
    """The lesser of two programs' spreads, so that one wild measurement does not make a real gain look small."""
    return min((spread(each) for each in (scores, others) if len(each) > 2), default=0.0)


def known_score(run: State, candidate: int) -> float | None:
    """Where scores are relative to the initial program, its own needs no measuring."""
    return run.task.baseline if run.candidates[candidate] is run.initial else None


def scored(
    run: State, candidate: int, sample: Sample, feedback: ev.TextId | None, new_best: bool | None
) -> ev.CandidateSettled:
    """A verdict that rests on these measurements, none of which was singled out."""
    rival = run.best_id if run.best_id != candidate else 0
    alike = [] if rival is None or rival == candidate else run.samples.get(rival, Sample()).scores
    scores, found, known = sample.scores, score_of(sample, alike), known_score(run, candidate)
    return ev.CandidateSettled(
        candidate,
        "scored",
        found.value if known is None else known,
        spread(scores) if len(scores) > 1 else None,
        feedback,
        new_best=new_best,
        repeats=len(scores),
        margin=found.margin() if known is None and found.error < UNKNOWN else None,
    )


def is_failure(result: ev.EvaluationFinished) -> bool:
    """Whether it shows a program to be wrong. A timeout or a fault may be the machine's, and takes no score away."""
    return result.status not in ("scored", "timeout") and not result.fault


def _bar(run: State) -> float | None:
    """The best program's score, by all its measurements."""
    if run.best is None:
        return None
    known = known_score(run, run.best.id)
    return score_of(sample_of(run, run.best.id)).value if known is None else known


def sample_of(run: State, candidate: int) -> Sample:
    """Its fresh measurements, or else the one that gave it its score."""
    sample, score = run.samples.get(candidate), run.candidates[candidate].score
    assert score is not None
    return sample if sample and sample.scores else Sample([score])

"""From a program to a verdict."""

import sys
from random import Random
from statistics import mean, stdev

from ...eventlog import events as ev
from ..state.limits import evaluations_left, spare_evaluations
from ..state.state import INITIAL, RECHECK, State, Work


def verdict(run: State, work: Work) -> ev.CandidateSettled | None:
    """The verdict on a written candidate, if the results so far give one. A partial score never does."""
    candidate = work.candidate
    if work.twin is not None:
        cause = run.texts.put(f"The same program as candidate {work.twin}.")
        return ev.CandidateSettled(candidate, "duplicate", feedback=cause)
    if work.allocation and work.allocation.decided in ("discard", "stop"):
        return ev.CandidateSettled(candidate, "discarded", feedback=run.texts.put(work.allocation.reason))
    if not work.results:
        return None
    last = work.results[-1]
    if last.fault and run.candidates[candidate].operator == INITIAL:
        return None  # The set-up is to blame, and the run stops.
    if last.status != "scored":
        return ev.CandidateSettled(candidate, last.status, feedback=last.feedback)
    if last.kind == "partial" or (wants_repeat(run, work) and spare_evaluations(run) >= 0):
        return None
    scores = _measurements(work)
    spread = min(2 * stdev(score / 2 for score in scores), sys.float_info.max) if len(scores) > 1 else None
    return ev.CandidateSettled(candidate, "scored", _believed(scores), spread, last.feedback)


def wants_repeat(run: State, work: Work) -> bool:
    """A would-be best of a noisy task is measured again before it is believed."""
    scores = _measurements(work) if run.task.noisy else []
    return 0 < len(scores) <= run.settings.noise_repeats and run.beats(_believed(scores), run.best_score)


def next_evaluation(run: State, work: Work) -> ev.EvaluationRequested | None:
    """Carry out the allocation, or repeat a measurement, if `max_evals` allows."""
    allocation = work.allocation
    seed = seed_for(run, work.candidate, len(_measurements(work)))
    if allocation and allocation.decided == "partial":
        cases, stage = allocation.cases, allocation.stage
        return ev.EvaluationRequested(work.candidate, "partial", allocation.grounds, seed, cases, stage)
    # The initial program may take the evaluation that is kept for the re-check.
    if evaluations_left(run) + (not run.ranking) <= 0:
        return None
    return ev.EvaluationRequested(work.candidate, "full", allocation.grounds if allocation else RECHECK, seed)


def sound_out(run: State, candidate: int) -> ev.EvaluationRequested:
    """Repeat an evaluation that is known to work, to tell a broken environment from bad candidates."""
    return ev.EvaluationRequested(candidate, "full", RECHECK, seed_for(run, candidate, 0))


def seed_for(run: State, candidate: int, measurement: int | str) -> int:
    """The parts of one measurement share a seed, so that its score does not depend on how it was split."""
    return Random(f"{run.settings.seed} {candidate} {measurement}").getrandbits(31)


def _measurements(work: Work) -> list[float]:
    return [result.score for result in work.results if result.kind == "full" and result.score is not None]


def _believed(scores: list[float]) -> float:
    """The first measurement was singled out for being good, so repeats replace it."""
    return mean(scores[1:]) if len(scores) > 1 else scores[0]

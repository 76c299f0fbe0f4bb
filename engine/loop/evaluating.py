"""From a program to a verdict."""

from random import Random

from ...eventlog import events as ev
from ..state import objectives
from ..state.limits import evaluations_left, spare_evaluations
from ..state.state import CLEANUP, CONFIRM, INITIAL, RECHECK, Sample, State, Work
from ..state.steps.best import exact_judge, measurements, unselected
from . import confirming


def verdict(run: State, work: Work) -> ev.CandidateSettled | None:
    """The verdict on a written candidate, if the results so far give one. A partial score never does."""
    candidate = run.candidates[work.candidate]
    if work.twin is not None:
        cause = run.texts.put(f"The same program as candidate {work.twin}.")
        return ev.CandidateSettled(candidate.id, "duplicate", feedback=cause)
    if work.allocation and work.allocation.decided in ("discard", "stop"):
        return ev.CandidateSettled(candidate.id, "discarded", feedback=run.texts.put(work.allocation.reason))
    if not work.results:
        return None
    last, scores, initial = work.results[-1], measurements(work), candidate.operator == INITIAL
    if initial and (last.fault or objectives.unknown_metric(run, last)):
        return None  # The set-up is to blame, and the run stops.
    if last.status != "scored" and (not scores or (confirming.is_failure(last) and not initial)):
        return ev.CandidateSettled(candidate.id, last.status, feedback=last.feedback)
    if last.kind == "full" and last.status == "scored" and (why := objectives.unmet(run, last)):
        feedback = run.texts.put(f"{why}\n{run.texts[last.feedback]}".strip())
        return ev.CandidateSettled(candidate.id, "invalid", feedback=feedback)
    if last.kind == "partial" or to_measure_again(run, work) is not None:
        return None
    said = next(result.feedback for result in reversed(work.results) if result.status == "scored")
    if not run.noisy:
        score = confirming.known_score(run, candidate.id) or scores[0]
        return ev.CandidateSettled(candidate.id, "scored", score, None, said, new_best=_wins_tie(run, work))
    new_best = run.best is None or confirming.finding(run, work) == "gain"
    if (fresh := unselected(candidate, work)).scores:
        return confirming.scored(run, candidate.id, fresh, said, new_best)
    return ev.CandidateSettled(candidate.id, "scored", scores[0], None, said, new_best=new_best)


def to_measure_again(run: State, work: Work) -> int | None:
    """No repeat takes the evaluation of a reply that is paid for, nor does the initial program take the only one."""
    wanted = confirming.next_to_measure(run, work)
    kept = run.candidates[work.candidate].operator == INITIAL
    return wanted if wanted is not None and spare_evaluations(run) >= kept else None


def next_evaluation(run: State, work: Work) -> ev.EvaluationRequested | None:
    """Carry out the allocation, or repeat a measurement, if `max_evals` allows."""
    allocation, tries = work.allocation, sum(result.kind == "full" for result in work.results)
    seed = seed_for(run, work.candidate, tries)
    if allocation and allocation.decided == "partial":
        cases, stage = allocation.cases, allocation.stage
        return ev.EvaluationRequested(work.candidate, "partial", allocation.grounds, seed, cases, stage)
    if allocation:
        # The initial program may take the evaluation that is kept for the re-check.
        allowed = evaluations_left(run) > 0 or (not run.ranking and evaluations_left(run, reserve=0) > 0)
        return ev.EvaluationRequested(work.candidate, "full", allocation.grounds, seed) if allowed else None
    again = to_measure_again(run, work)
    if again is None or again in run.flight.evaluations:
        return None
    if again != work.candidate:
        seed = seed_for(run, again, f"{CONFIRM} {run.samples.get(again, Sample()).tries}")
    return ev.EvaluationRequested(again, "full", CONFIRM, seed)


def overturn(run: State) -> ev.CandidateSettled | None:
    """A best program that is wrong on a fresh seed loses its score. The initial one is all there is to fall back on."""
    result = run.recheck
    if result is None or not confirming.is_failure(result):
        return None
    candidate = run.candidates[result.candidate]
    if candidate.score is None or candidate.operator == INITIAL or (run.ending and candidate.id not in run.checks):
        return None
    return ev.CandidateSettled(candidate.id, result.status, feedback=result.feedback)


def health_check(run: State, candidate: int) -> ev.EvaluationRequested:
    """Repeat an evaluation that is known to work, to tell a broken environment from bad candidates."""
    return ev.EvaluationRequested(candidate, "full", RECHECK, seed_for(run, candidate, 0))


def seed_for(run: State, candidate: int, measurement: int | str) -> int:
    """The parts of one measurement share a seed, so that its score does not depend on how it was split."""
    return Random(f"{run.settings.seed} {candidate} {measurement}").getrandbits(31)


def _wins_tie(run: State, work: Work) -> bool | None:
    """Between equals the earlier program stays, unless the later is better on an objective, or is it cleaned up."""
    candidate, best = run.candidates[work.candidate], run.best
    if best is None or not (CLEANUP in candidate.tags or run.settings.objectives):
        return None
    # Against the highest score, so that a series of ties cannot lose a little each.
    if exact_judge(run).improves(run.candidates[run.ranking[-1]].score, min(measurements(work), key=run.merit)):
        return None
    ours, theirs = work.results[-1].metrics, best.metrics
    cleaned = CLEANUP in candidate.tags and candidate.parent == best.id
    wins = objectives.wins_on_objectives(run, ours, theirs)
    return True if wins or (cleaned and not objectives.wins_on_objectives(run, theirs, ours)) else None

"""Who the best program is, and the measurements that others are compared with."""

from msgspec.structs import replace

from ....analysis.judgement import Judge
from ....analysis.noise import spread
from ....eventlog import events as ev
from ..state import INITIAL, Candidate, Sample, State, Work
from .registry import step


@step
def _best_changed(run: State, event: ev.BestChanged) -> None:
    if event.candidate is not None and run.candidates[event.candidate].score is None:
        raise ValueError("it names a candidate that has no score")
    run.announced = event.candidate, event.score
    _crown(run, event.candidate)
    if event.candidate is not None and run.improvements[-1:] != [event.candidate]:
        run.improvements.append(event.candidate)
        run.candidates[event.candidate] = replace(run.candidates[event.candidate], was_best=True)


def first_verdict(run: State, event: ev.CandidateSettled, work: Work) -> None:
    candidate = run.candidates[event.candidate]
    if event.score is not None and candidate.operator == INITIAL:
        run.samples[candidate.id] = unselected(candidate, work)
    if event.score is None or not (_leads(run, candidate) if event.new_best is None else event.new_best):
        run.stall += event.counted and work.chosen is not None and run.is_paid(candidate)
        return
    run.samples[candidate.id] = unselected(candidate, work)
    run.stall, run.longest_stall = 0, max(run.stall, run.longest_stall)
    _crown(run, candidate.id)


def later_verdict(run: State, event: ev.CandidateSettled, before: float | None) -> None:
    """A winner keeps its place unless it has lost its score, shown no gain, or fallen well behind another."""
    is_out = event.score is None or event.new_best is False
    if event.candidate == run.best_id and (is_out or run.improves(before, event.score)):
        ranked = [run.candidates[each] for each in run.ranking]
        heir = successor(run, ranked)
        # One that was passed over only had to beat this winner, and may be far ahead of those before it.
        runner_up = next((each for each in reversed(ranked) if each.id not in run.checks), None)
        if heir and runner_up and run.improves(runner_up.score, heir.score):
            heir = runner_up
        if is_out or (heir and run.improves(heir.score, event.score)):
            run.improvements = [each for each in run.improvements if each != event.candidate]
            run.candidates[event.candidate] = replace(run.candidates[event.candidate], was_best=False)
            _crown(run, heir.id if heir else None)
    update_judge(run)


def successor(run: State, ranked: list[Candidate]) -> Candidate | None:
    """The highest of some candidates, given worst first, or the earliest of its equals."""
    eligible = [each for each in ranked if not each.passed_over] or ranked
    judge = exact_judge(run)
    equals = (each for each in eligible if not judge.improves(eligible[-1].score, each.score))
    return min(equals, key=lambda each: each.id, default=None)


def unselected(candidate: Candidate, work: Work) -> Sample:
    """A candidate's measurements, less a first one that got it measured again by being good."""
    results = _scored(work)
    return Sample.of(results if candidate.operator == INITIAL else results[1:])


def measurements(work: Work) -> list[float]:
    return Sample.of(_scored(work)).scores


def _scored(work: Work) -> list[ev.EvaluationFinished]:
    return [result for result in work.results if result.kind == "full" and result.score is not None]


def exact_judge(run: State) -> Judge:
    """For scores whose noise is dealt with otherwise."""
    return replace(run.judge, noise=0.0) if run.judge.noise else run.judge


def update_judge(run: State) -> None:
    """Programs differ in how much they vary, and it is the best one's noise that a gain must exceed."""
    best, initial, noise = run.best, run.initial, 0.0
    if best and run.noisy:
        sample = run.samples.get(best.id)
        noise = spread(sample.scores) if sample and len(sample.scores) > 1 else best.spread or 0.0
    run.judge = Judge(run.task.direction, run.settings.min_gain, noise, (initial and initial.score) or 0.0)


def _leads(run: State, candidate: Candidate) -> bool:
    return exact_judge(run).improves(candidate.score, run.best_score)


def _crown(run: State, candidate: int | None) -> None:
    if candidate != run.best_id:
        run.best_id = candidate
        run.samples = {each: sample for each, sample in run.samples.items() if each in (0, candidate)}
        update_judge(run)

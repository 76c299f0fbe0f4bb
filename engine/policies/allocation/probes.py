"""The partial evaluations that a task allows, and the best candidate's scores on them."""

import math
from functools import lru_cache
from random import Random

import msgspec

from ....eventlog import events as ev
from ...state.state import Candidate, State, Work
from .protocol import Probe


def is_early(run: State, result: ev.EvaluationFinished) -> bool:
    """Whether it is of an early stage or a low fidelity, whose scores are of another problem."""
    return 0 < result.stage < run.task.stages


def cases_seen(run: State, result: ev.EvaluationFinished) -> dict[int, float]:
    if is_early(run, result) or len(result.cases) != run.task.cases:
        return {}
    return {case: score for case, score in enumerate(result.cases) if score is not None}


def next_stage(run: State, work: Work) -> Probe | None:
    done = work.results[-1].stage if work.results else 0
    return Probe(stage=done + 1) if done + 1 < run.task.stages else None


def fixed_probe(run: State, work: Work, share: float, staged: bool = True) -> Probe | None:
    """The next early stage, or else one look at a sample of the cases."""
    if staged and run.task.stages > 1:
        return next_stage(run, work)
    return Probe(_sample(run.task.cases, share, run.settings.seed)) if run.task.cases > 1 and not work.results else None


@lru_cache(maxsize=4)
def _sample(cases: int, share: float, seed: int) -> tuple[int, ...]:
    return tuple(sorted(Random(f"{seed} cases").sample(range(cases), min(cases - 1, max(1, round(cases * share))))))


class Results(msgspec.Struct):
    """The evaluations of candidates in flight, which the run has let go of by the time that they are settled."""

    by_candidate: dict[int, list[ev.EvaluationFinished]] = {}

    def observe(self, run: State, event: ev.Event) -> None:
        if not isinstance(event, ev.EvaluationFinished) or event.score is None:
            return
        if event.candidate in run.work and (event.kind == "full" or is_early(run, event)):
            self.by_candidate.setdefault(event.candidate, []).append(event)

    def take(self, candidate: Candidate) -> tuple[list[ev.EvaluationFinished], list[ev.EvaluationFinished]]:
        """Those of early stages, and the full ones."""
        results = self.by_candidate.pop(candidate.id, [])
        return [each for each in results if each.kind != "full"], [each for each in results if each.kind == "full"]


class Reference(Results):
    """What the best candidate scored, for each stage at which any was measured. The last stage is 0."""

    marks: dict[int, ev.EvaluationFinished] = {}

    def observe(self, run: State, event: ev.Event) -> None:
        super().observe(run, event)
        if isinstance(event, ev.WinnerChecked) and not event.held:
            self.marks = {stage: each for stage, each in self.marks.items() if each.candidate != event.candidate}

    def settled(self, run: State, candidate: Candidate) -> None:
        early, full = self.take(candidate)
        for stage, result in [*((each.stage, each) for each in early), *((0, each) for each in full[-1:])]:
            former = run.candidates[self.marks[stage].candidate].score if stage in self.marks else None
            leads = candidate.id == run.best_id or run.improves(candidate.score, former)
            if leads and not candidate.passed_over:
                self.marks[stage] = result

    def compare(self, run: State, result: ev.EvaluationFinished) -> tuple[str, float | None]:
        """What a partial result was measured on, and the best candidate's score on the same."""
        if is_early(run, result):
            mark = self.marks.get(result.stage)
            return f"stage {result.stage} of {run.task.stages}", mark.score if mark else None
        seen = cases_seen(run, result)
        theirs = cases_seen(run, self.marks[0]) if 0 in self.marks else {}
        known = seen and seen.keys() <= theirs.keys()
        score = math.fsum(theirs[case] / len(seen) for case in seen) if known else None
        return f"{len(seen)} of {run.task.cases} cases", score

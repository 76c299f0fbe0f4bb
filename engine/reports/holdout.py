"""Scores on held-out data, for people to read. The fold drops them, so they are taken from the log.

No policy and no prompt may use this module.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean

import msgspec

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ...eventlog.records import Record
from ..state.state import Candidate, State

TEST = "test"
SELECTION = "selection"


class Gap(msgspec.Struct, frozen=True):
    """A candidate that became the best by its validation score."""

    candidate: int
    evaluations: int
    seconds: float
    """The run's full evaluations and its time, when the candidate got its verdict."""
    validation: float
    test: float
    gap: float
    """By how much the validation score is the better one, in either direction. Overfitting makes it grow."""


def is_self_reported(task: ev.Task) -> bool:
    """Whether candidates state their own scores, which nothing vouches for."""
    return bool(task.spec.get("self_reported"))


def held_out(log: Log, run: State, candidate: int) -> dict[str, float]:
    """The hidden scores of the measurements that gave the candidate its score, as of the event `run` has reached."""
    if run.candidates[candidate].score is None:
        return {}
    records = list(log.about(run.name, candidate, run.seq))
    latest = [each.event for each in records if isinstance(each.event, ev.EvaluationFinished)][-1:]
    # Where held-out data is dear, only the winner's re-check is scored on it.
    return hidden_scores(results_behind_verdicts(records).get(candidate, [])) or hidden_scores(latest)


def results_behind_verdicts(records: Iterable[Record]) -> dict[int, list[ev.EvaluationFinished]]:
    """For each candidate, the evaluations that its latest verdict rests on."""
    results: dict[int, list[ev.EvaluationFinished]] = defaultdict(list)
    settled, judged = {}, Counter[int]()
    for event in (record.event for record in records):
        if isinstance(event, ev.EvaluationFinished):
            results[event.candidate].append(event)
        elif isinstance(event, ev.Allocated):  # A full result before this is of a checker that has since changed.
            results[event.candidate] = [each for each in results[event.candidate] if each.kind != "full"]
            judged[event.candidate] = 0
        elif isinstance(event, ev.CandidateSettled):
            own = results[event.candidate]
            fresh, judged[event.candidate] = own[judged[event.candidate] :] or own, len(own)
            full = [each for each in fresh if each.kind == "full"]
            scored = [each for each in own if each.kind == "full" and each.score is not None]
            # A log of format 1 does not count the repeats, which were all but the first measurement.
            settled[event.candidate] = scored[-event.repeats :] if event.repeats else full[1:] or fresh
    return settled


def hidden_scores(results: Sequence[ev.EvaluationFinished]) -> dict[str, float]:
    measured = [each.hidden for each in results if each.kind == "full"]
    splits = dict.fromkeys(split for each in measured for split in each)
    return {split: mean(each[split] for each in measured if split in each) for split in splits}


def gap_over_time(log: Log, run: State) -> list[Gap]:
    """One point for each new best that has a test score. It reads the log for each, so keep the result."""
    points = []
    for candidate in (run.candidates[each] for each in run.improvements):
        test = held_out(log, run, candidate.id).get(TEST)
        if test is not None and candidate.score is not None:
            evaluations, seconds, _ = candidate.settled_at
            gap = run.merit(candidate.score) - run.merit(test)
            points.append(Gap(candidate.id, evaluations, round(seconds, 3), candidate.score, test, gap))
    return points


def selected(log: Log, run: State, finalists: Sequence[Candidate]) -> Candidate | None:
    """The finalist that the third split chooses, if there is one. The earlier in the list wins a tie."""
    scores = [(each, held_out(log, run, each.id).get(SELECTION)) for each in finalists]
    judged = [(each, run.merit(score)) for each, score in scores if score is not None]
    return max(judged, key=lambda pair: pair[1])[0] if judged else None

"""A candidate is chosen, written and settled."""

from bisect import bisect_left, insort

from msgspec.structs import replace

from ....eventlog import events as ev
from ...registry import TUNE
from ..state import GENE_TRIAL, INITIAL, ROOT, TOLD, Candidate, State, Work
from .best import first_verdict, later_verdict
from .registry import step


@step
def _candidate_chosen(run: State, event: ev.CandidateChosen) -> None:
    choice, guidance = event.choice, event.guidance
    named = choice.parents + choice.context + choice.memory
    if event.candidate != len(run.candidates) or (named and not 0 <= min(named) <= max(named) < event.candidate):
        raise ValueError("it is out of turn, or names a candidate that does not exist")
    parent = choice.parents[0] if choice.parents else ROOT
    depth = run.candidates[parent].depth + 1 if choice.parents else 0
    gene = guidance.gene if guidance and guidance.text else None
    run.candidates.append(
        Candidate(
            id=event.candidate,
            seq=run.seq,
            method=event.method,
            operator=choice.operator,
            parents=choice.parents,
            depth=depth,
            model=event.model,
            tags=choice.tags,
            gene=gene,
        )
    )
    run.children.setdefault(parent, []).append(event.candidate)
    run.statuses["pending"] = run.statuses.get("pending", 0) + 1
    run.work[event.candidate] = Work(event.candidate, event)
    if event.method == TOLD:
        run.work[event.candidate].told = run.inbox.ideas.pop(int(choice.tags[TOLD]))
    run.usage.proposed += event.method not in (TOLD, TUNE) and choice.operator != INITIAL
    run.usage.gene_trials += event.method == GENE_TRIAL


@step
def _candidate_rerouted(run: State, event: ev.CandidateRerouted) -> None:
    change(run, event.candidate, model=event.model)
    run.work[event.candidate].refusal = None


@step
def _candidate_written(run: State, event: ev.CandidateWritten) -> None:
    change(run, event.candidate, code=event.code, plan=event.plan)
    first = run.programs.setdefault(event.digest, event.candidate)
    if first != event.candidate:
        run.work[event.candidate].twin = first


@step
def _candidate_settled(run: State, event: ev.CandidateSettled) -> None:
    old, usage = run.candidates[event.candidate], run.usage
    if old.score is not None:
        del run.ranking[bisect_left(run.ranking, run.rank(old.id), key=run.rank)]
    work = run.work.pop(old.id, None)
    results = work.results if work else [each for each in (run.recheck,) if each and each.candidate == old.id]
    last = next((each for each in reversed(results) if event.score is None or each.score is not None), None)
    run.candidates[old.id] = replace(
        old,
        status=event.status,
        score=event.score,
        spread=event.spread,
        feedback=event.feedback,
        metrics=last.metrics if last else old.metrics,
        output=last.output if last else old.output,
        repeats=event.repeats,
        margin=event.margin,
        passed_over=event.new_best is False,
        evaluations=sum(each.kind == "full" for each in results) if work else old.evaluations,
        settled_at=(usage.full_evaluations, run.elapsed, usage.cost) if work else old.settled_at,
    )
    if event.score is not None:
        insort(run.ranking, old.id, key=run.rank)
    recount(run, old.status, event.status)
    usage.proposed -= not event.counted
    run.without_program = run.without_program + 1 if event.status in (*ev.NO_PROGRAM, "duplicate") else 0
    run.refusals += not event.counted
    if work:
        first_verdict(run, event, work)
    else:
        later_verdict(run, event, old.score)
    if run.backlog:
        take_from_backlog(run)


def change(run: State, candidate: int, **fields: object) -> None:
    run.candidates[candidate] = replace(run.candidates[candidate], **fields)


def recount(run: State, old: str, new: str) -> None:
    run.statuses[old] -= 1
    run.statuses[new] = run.statuses.get(new, 0) + 1


def take_from_backlog(run: State) -> None:
    """The initial program goes alone, as it must show that the new checker works."""
    room = 1 if run.initial and run.initial.status == "pending" else run.settings.workers
    while run.backlog and sum(work.chosen is None for work in run.work.values()) < room:
        candidate = run.backlog.pop()
        run.work[candidate] = Work(candidate)

"""A run's state as plain data, for `--json` and the Python API."""

import msgspec

from ...eventlog.events import Interval, WinnerChecked
from ...words import counted
from ..state.money import final_usage
from ..state.objectives import front
from ..state.state import Candidate, State


class Summary(msgspec.Struct, frozen=True):
    run: str
    task: str
    search: str
    models: tuple[str, ...]
    status: str
    reason: str
    seq: int
    candidates: int
    """All of them, the initial program included."""
    proposed: int
    """Those that count against the budget."""
    statuses: dict[str, int]
    direction: str
    initial_score: float | None
    best_candidate: int | None
    best_score: float | None
    best_spread: float | None
    best_interval: Interval | None
    """Of a noisy best score."""
    speedup: Interval | None
    """The best score, where evolog times the program."""
    noise: float | None
    """The standard deviation of one measurement of the best program, if the task is noisy."""
    gain: Interval | None
    """Of the winner on the initial program, by its re-check."""
    outcome: str | None
    """What needs saying of the result, such as why there is no gain."""
    saving: str | None
    recheck: WinnerChecked | None
    evaluations: int
    partial_evaluations: int
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    """None if any call's cost is unknown, and likewise the tokens."""
    known_cost: float
    estimated_cost: float
    """The part of `cost` that is for calls whose bill is unknown."""
    lost_calls: int
    gene_trials: int
    gene_calls: int
    gene_cost: float
    seconds: float
    warnings: list[str]


class FrontEntry(msgspec.Struct, frozen=True):
    candidate: int
    score: float | None
    metrics: dict[str, float]


def front_entries(run: State) -> list[FrontEntry]:
    return [FrontEntry(each.id, each.score, each.metrics) for each in front(run)]


def interval_of(candidate: Candidate) -> Interval | None:
    score, margin = candidate.score, candidate.margin
    return None if score is None or margin is None else Interval(score, score - margin, score + margin)


def speedup_of(run: State) -> Interval | None:
    best = run.best
    if run.task.baseline is None or best is None or best.score is None:
        return None
    margin = best.margin or 0.0
    return Interval(best.score, max(0.0, best.score - margin), best.score + margin)


def saving(run: State) -> str | None:
    """What the least `patience` that finds the same winner would have saved."""
    patience = run.longest_stall + 1
    needless = run.stall - patience
    if run.going or run.best is run.initial or not run.settings.prompted or needless < max(5, run.usage.proposed / 10):
        return None
    cost = sum(each.cost for each in [each for each in run.candidates if run.is_paid(each)][-needless:])
    saved = counted(needless, "candidate") + f" and ${cost:.2f}" * (cost >= 0.005)
    return f"--patience {patience} would have found the same program, and saved {saved}."


def summarise(run: State, status: str | None = None) -> Summary:
    best, usage = run.best, final_usage(run, status or run.status)
    check = run.checks.get(best.id) if best else None
    return Summary(
        run=run.name,
        task=run.task.name,
        search=run.settings.search,
        models=run.settings.models,
        status=status or run.status,
        reason=run.reason,
        seq=run.seq,
        candidates=len(run.candidates),
        proposed=usage.proposed,
        statuses={status: count for status, count in run.statuses.items() if count},
        direction=run.task.direction,
        initial_score=run.initial.score if run.initial else None,
        best_candidate=best.id if best else None,
        best_score=run.best_score,
        best_spread=best.spread if best else None,
        best_interval=interval_of(best) if best else None,
        speedup=speedup_of(run),
        noise=run.judge.noise if run.noisy else None,
        gain=check.gain if check else None,
        outcome=run.outcome or None,
        saving=saving(run),
        recheck=check,
        evaluations=usage.full_evaluations,
        partial_evaluations=usage.partial_evaluations,
        model_calls=usage.calls,
        input_tokens=None if usage.uncounted_calls else usage.input_tokens,
        output_tokens=None if usage.uncounted_calls else usage.output_tokens,
        cost=None if usage.unpriced_calls else usage.cost,
        known_cost=usage.cost - usage.estimated_cost,
        estimated_cost=usage.estimated_cost,
        lost_calls=usage.lost_calls,
        gene_trials=usage.gene_trials,
        gene_calls=usage.gene_calls,
        gene_cost=usage.gene_cost,
        seconds=round(run.elapsed, 3),
        warnings=list(run.warnings.values()),
    )

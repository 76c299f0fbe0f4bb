"""The stop rules. Work in flight counts against each, so that none is overshot."""

from ...analysis.judgement import Judge
from ...eventlog.events import SearchEnded
from ...words import counted, plural
from .objectives import unknown_metric
from .state import State

MAX_REFUSALS = 5
MAX_WITHOUT_PROGRAM = 200
"""With no budget in force, a model that never writes a new program would otherwise be paid for ever."""
MIN_UNPROMPTED = 10
FINAL_EVALUATIONS = 12
"""What `max_evals` and `max_time` keep for comparing a noisy winner with the initial program."""


def must_end(run: State) -> SearchEnded | None:
    """A rule that ends the search at once, whatever is in flight."""
    settings = run.settings
    if (first := run.work.get(0)) and run.initial and first.results:
        if fault := first.results[-1].fault:
            return SearchEnded("setup", f"The initial program could not be scored: {fault}", "failed")
        if mistake := unknown_metric(run, first.results[-1]):
            return SearchEnded("setup", mistake, "failed")
    if run.failure:
        return SearchEnded("failure", run.failure, "failed")
    if run.stops:
        return SearchEnded("stop", "Stopped on request.", "stopped")
    if run.inbox.interlude:
        return None
    if reached_target(run) and not _rescoring(run):
        return SearchEnded("target", f"Reached the target of {settings.target:g}.")
    if (end := _end_of_search(run)) is not None and run.elapsed >= end:
        return SearchEnded("max_time", f"Used the {settings.max_time:g} s of --max-time.")
    return None


def spent(run: State) -> SearchEnded | None:
    """A rule that allows no further candidate. Those under way are finished first."""
    settings, usage = run.settings, run.usage
    limit = settings.candidate_limit
    if spare_evaluations(run) <= 0:
        most = settings.max_evals or 0
        return SearchEnded("max_evals", f"Used the {most} {plural(most, 'evaluation')} of --max-evals.")
    if limit is not None and usage.proposed >= limit:
        already = f" Budgets are totals, and {usage.proposed} were made already." * (usage.proposed > limit)
        return SearchEnded("budget", f"Used the budget of {limit} {plural(limit, 'candidate')}.{already}")
    if settings.patience is not None and run.stall + _paid_under_way(run) >= settings.patience:
        return SearchEnded("patience", f"The last {counted(run.stall, 'candidate')} brought no real gain.")
    seconds = settings.proposing_seconds
    if seconds is not None and run.elapsed >= seconds and usage.proposed >= MIN_UNPROMPTED:
        return SearchEnded("budget", "Used the minute that `mutate` gets by default.")
    if run.refusals >= MAX_REFUSALS:
        cause = next(run.texts[each.feedback] for each in reversed(run.candidates) if each.status == "discarded")
        return SearchEnded("model", f"The model turned down {run.refusals} prompts in a row: {cause}", "failed")
    if limit is None and run.without_program >= MAX_WITHOUT_PROGRAM:
        return SearchEnded("model", f"The last {run.without_program} candidates brought no new program.", "stopped")
    return None


def reached_target(run: State) -> bool:
    """But for rounding, since a program that is only that much better would not become the best."""
    target = run.settings.target
    return target is not None and not Judge(run.task.direction).improves(target, run.best_score)


def evaluations_left(run: State, reserve: int | None = None) -> float:
    """Full evaluations that may still start, besides those that are kept for the winner's re-check."""
    limit = run.settings.max_evals
    if limit is None:
        return float("inf")
    if reserve is None:
        reserve = max(1, min(FINAL_EVALUATIONS, limit // 5)) if run.noisy else 1
    running = sum(request.kind == "full" for request in run.flight.evaluations.values())
    return limit - run.usage.full_evaluations - running - reserve


def spare_evaluations(run: State) -> float:
    """Those that are left once every candidate under way has had its own."""
    if run.settings.max_evals is None:
        return float("inf")
    begun = run.flight.evaluations
    owed = len(run.backlog) + sum(each not in begun or begun[each].kind != "full" for each in run.work)
    return evaluations_left(run) - owed


def out_of_time(run: State) -> bool:
    return run.settings.max_time is not None and run.elapsed >= run.settings.max_time


def next_deadline(run: State) -> float | None:
    """The value of `run.elapsed` at which a decision falls due even if nothing else happens."""
    if run.status != "running" or run.interrupted or run.inbox.interlude or (run.ending and out_of_time(run)):
        return None
    return run.settings.max_time if run.ending else _end_of_search(run)


def _end_of_search(run: State) -> float | None:
    """Early enough that the winner's re-check fits into `max_time` too."""
    limit, best = run.settings.max_time, run.best
    if limit is None:
        return None
    evaluations = FINAL_EVALUATIONS if run.noisy else 1
    return limit - (min(limit / 2, 1.5 * evaluations * best.seconds_each + 0.25) if best else 0)


def _paid_under_way(run: State) -> int:
    return sum(work.chosen is not None and run.is_paid(run.candidates[each]) for each, work in run.work.items())


def _rescoring(run: State) -> bool:
    return bool(run.backlog) or any(work.chosen is None for work in run.work.values())

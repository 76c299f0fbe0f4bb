"""When more budget is not worth spending."""

from .....analysis.reading import NO_SIGNAL, Progress
from .....eventlog.events import SearchEnded
from ....registry import reads_prompts
from ....settings import DEFAULT_BUDGET
from ....state.state import State

PATIENCE = 300
"""Candidates of a model. If none of them gains, the chance that one does is below 1%, with 95% confidence."""
UNPROMPTED_PATIENCE = 3000
SHARE = 2 / 3


def patience(run: State, given: int | None) -> int:
    """Candidates without a gain before giving up. Each generator gets at least a whole default budget."""
    if given is not None:
        return given
    models, budget = run.settings.models, run.settings.candidate_limit
    most = sum(PATIENCE if reads_prompts(name) else UNPROMPTED_PATIENCE for name in models)
    return most if budget is None else min(most, max(DEFAULT_BUDGET * len(models), round(SHARE * budget)))


def at_maximum(run: State) -> SearchEnded | None:
    maximum = run.task.max_score
    if maximum is None or run.best is None or run.beats(maximum, run.best_score):
        return None
    return SearchEnded("saturated", f"Saturated: the best score is the task's maximum, {maximum:g}.")


def given_up(progress: Progress, stall: int) -> SearchEnded | None:
    """A stall is no reason: the next candidate may still gain. Only no signal at all is, or nothing left to gain."""
    reading, advice = progress.read(), "`evolog resume --budget N` goes on regardless."
    if reading == "saturated":
        reason = f"Saturated: the best score is within 1% of the maximum, and {stall} candidates have not moved it."
        return SearchEnded("saturated", f"{reason} {advice}")
    if reading in NO_SIGNAL and not progress.gain:
        cause = "nearly all have one score" if reading == "flat" else "hardly any has a score"
        reason = f"No signal: none of {stall} candidates gained, and {cause}. `evolog diagnose` says why."
        return SearchEnded("no signal", f"{reason} {advice}")
    return None

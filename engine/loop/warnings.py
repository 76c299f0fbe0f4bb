"""What the user should know before the budget is gone."""

from ...eventlog.events import Warned
from ..state.limits import spare_evaluations
from ..state.state import State

FEW = 5
"""So few candidates make no search."""


def warning(run: State) -> Warned | None:
    if len(run.candidates) == 1 and run.initial and not run.work and "start" not in run.warnings:
        concerns = _concerns(run)
        return Warned("start", " ".join(concerns)) if concerns else None
    return None


def _concerns(run: State) -> list[str]:
    settings, initial, concerns = run.settings, run.candidates[0], []
    if initial.score is None:
        concerns.append(f"The initial program is {initial.status}, so the search starts by mending it.")
    if settings.max_time is not None and initial.seconds_each:
        fit = max(0, int(min((settings.max_time - run.elapsed) / initial.seconds_each, FEW + 1)) - 1) * settings.workers
        if fit < FEW:
            concerns.append(
                f"One evaluation took {initial.seconds_each:.3g} s, so --max-time has room for about {fit} more."
            )
    if (left := spare_evaluations(run)) < FEW:
        concerns.append(f"--max-evals leaves {max(0, left):.0f} for new candidates, beside the re-check.")
    return concerns

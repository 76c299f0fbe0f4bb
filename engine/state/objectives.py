"""A run's objectives and requirements, as they bear on its candidates."""

from collections.abc import Mapping

from ...analysis.pareto import Objective, Point, Requirement, admit
from ...eventlog.events import EvaluationFinished
from .state import Candidate, State

SCORE = "score"
"""Stands for the score itself, unless a metric has that name."""


def objectives_of(run: State) -> list[Objective]:
    return [Objective.parse(text) for text in run.settings.objectives]


def point(run: State, candidate: Candidate) -> Point | None:
    """Its score and then its objectives, if it has them all."""
    if candidate.score is None:
        return None
    values, objectives = {SCORE: candidate.score, **candidate.metrics}, objectives_of(run)
    if any(each.metric not in values for each in objectives):
        return None
    return run.merit(candidate.score), *(each.judge.merit(values[each.metric]) for each in objectives)


def front(run: State) -> list[Candidate]:
    """The candidates that no other matches on the score and on every objective, highest score first."""
    members: dict[int, Point] = {}
    for candidate in run.top(len(run.ranking)):  # The winner comes first, so an equal does not take its place.
        if found := point(run, candidate):
            admit(members, candidate.id, found)
    return [run.candidates[each] for each in members]


def wins_on_objectives(run: State, metrics: Mapping[str, float], others: Mapping[str, float]) -> bool:
    """The first objective on which they differ decides."""
    for objective in objectives_of(run):
        ours, theirs = metrics.get(objective.metric), others.get(objective.metric)
        if objective.judge.improves(ours, theirs) or objective.judge.improves(theirs, ours):
            return objective.judge.improves(ours, theirs)
    return False


def unmet(run: State, result: EvaluationFinished) -> str | None:
    """Why a scored program is invalid all the same."""
    values = {SCORE: result.score, **result.metrics}
    for requirement in map(Requirement.parse, run.settings.require):
        value = values.get(requirement.metric)
        if value is None or not requirement.is_met(value):
            found = "none was reported" if value is None else f"it is {value:.12g}"
            return f"{requirement} is required, and {found}."
    return None


def unknown_metric(run: State, result: EvaluationFinished) -> str | None:
    """A name that the initial program's result lacks is most likely mistyped."""
    wanted = [each.metric for each in objectives_of(run)] + [
        Requirement.parse(each).metric for each in run.settings.require
    ]
    for name in wanted if result.score is not None else ():
        if name not in (SCORE, *result.metrics):
            return f"The checker reports no metric '{name}'. It reports: {', '.join((SCORE, *result.metrics))}."
    return None


def describe(run: State) -> str:
    """For a prompt."""
    aims = [f"{each.metric} {'low' if each.judge.direction == 'minimize' else 'high'}" for each in objectives_of(run)]
    bounds = [str(Requirement.parse(text)) for text in run.settings.require]
    return f" Also keep {' and '.join(aims)}: a program that gives up some score for that is worth having too." * bool(
        aims
    ) + f" A program is invalid unless {' and '.join(bounds)}." * bool(bounds)

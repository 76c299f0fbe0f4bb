"""What the runs that a study still lacks are likely to cost."""

from pathlib import Path
from statistics import fmean

import msgspec

from ...eventlog import events as ev
from ...eventlog.listing import list_runs
from ...eventlog.reader import Log, default_path
from ..calls import require_prices
from ..errors import SetupError
from ..generators.model import ModelError
from ..launch import REAL, Outside
from ..routing import as_shares
from ..settings import MUTATE
from .planning import Plan, Recipe

BYTES_PER_TOKEN = 3.5
PROGRAMS_IN_PROMPT = 4
GROWTH = 2
"""How many times longer than the initial program a typical candidate is."""
SHORTEST_PROGRAM = 1500
OTHER_TOKENS = (700, 500)
"""In a prompt and in a reply, beside programs and the task's description."""


class Estimate(msgspec.Struct, frozen=True):
    runs: int
    most_runs: int
    """If every configuration's basins call for more."""
    candidates: int | None
    """None if a run has no budget in candidates."""
    cost: float | None
    """Dollars for `runs`. None if a price or the number of candidates is unknown."""
    measured: bool
    """Whether `cost` comes from earlier calls on the same tasks, and not from the length of their texts."""
    seconds: float | None
    """None unless the log holds a run of each task with each model."""
    paying: bool


class _Usual(msgspec.Struct, frozen=True):
    """For one candidate."""

    cost: float | None
    seconds: float


async def estimate(plan: Plan, db: Path | None, outside: Outside = REAL) -> Estimate:
    """It also refuses a model that cannot be set up. It calls none."""
    study = plan.study
    finished, usual = _experience(plan, db)
    runs = paying = 0
    counts, costs, times, measured = [], [], [], True
    for cell, recipe in enumerate(plan.recipes):
        if not (left := sum(run not in finished for run in study.runs(cell))):
            continue
        settings, terms = recipe.settings, await _terms(recipe, outside)
        runs, paying = runs + left, paying + bool(terms)
        each = min(filter(None, (settings.budget, settings.max_evals)), default=settings.budget)
        shares = as_shares({name: settings.model_options(name).weight for name in settings.models})
        known = {name: usual.get((recipe.loaded.task.fingerprint, name)) for name in shares}
        prices = {name: seen and seen.cost for name, seen in known.items() if name != MUTATE}
        measured &= None not in prices.values()
        prices |= {name: _guess(recipe, terms[name]) for name, price in prices.items() if price is None}
        price = _total([_times(shares[name], price) for name, price in prices.items()])
        pace = _total([_times(shares[name], seen and seen.seconds) for name, seen in known.items()])
        counts.append(_times(left, each))
        costs.append(_times(left, _least(price and _times(each, price), settings.max_cost)))
        times.append(_times(left / settings.workers, _least(_times(each, pace), settings.max_time)))
    terms_, total = study.terms, _total(counts)
    spare = sum(max(0, terms_.max_repeats - len(study.runs(cell))) for cell in range(len(plan.recipes)))
    seconds = _times(1 / min(terms_.model_calls or terms_.workers, max(1, runs)), _total(times))
    candidates = None if total is None else round(total)
    return Estimate(runs, runs + spare, candidates, _total(costs), measured, seconds, bool(paying))


async def _terms(recipe: Recipe, outside: Outside) -> dict[str, ev.ModelTerms]:
    terms = {}
    for name in recipe.settings.language_models:
        try:
            model = outside.connect(name, recipe.settings.model_options(name))
        except ModelError as error:
            raise SetupError(str(error)) from error
        terms[name] = msgspec.convert(model.terms, ev.ModelTerms, from_attributes=True)
        await model.aclose()
    require_prices(recipe.settings, terms)
    return terms


def _guess(recipe: Recipe, terms: ev.ModelTerms) -> float | None:
    if terms.input_price is None or terms.output_price is None:
        return None
    task = recipe.loaded.task
    initial = len(recipe.loaded.contents[task.initial]) if task.initial else 0
    program = max(SHORTEST_PROGRAM, GROWTH * initial) / BYTES_PER_TOKEN
    prompt = OTHER_TOKENS[0] + len(task.description) / BYTES_PER_TOKEN + PROGRAMS_IN_PROMPT * program
    reply = OTHER_TOKENS[1] + program
    return recipe.settings.proposals * (prompt * terms.input_price + reply * terms.output_price) / 1e6


def _experience(plan: Plan, db: Path | None) -> tuple[set[str], dict[tuple[str, str], _Usual]]:
    """The finished runs, and what a candidate has taken in the latest runs of each task with each lone model."""
    if not (db or default_path()).exists():
        return set(), {}
    wanted = {(each.loaded.task.fingerprint, name) for each in plan.recipes for name in each.settings.models}
    samples: dict[tuple[str, str], list[_Usual]] = {key: [] for key in wanted}
    with Log(db) as log:
        runs = list_runs(log)
        for info in reversed(runs):
            found = samples.get((info.fingerprint, *info.models)) if len(info.models) == 1 else None  # type: ignore[arg-type]
            if found is not None and len(found) < 5 and info.candidates > 1:
                cost, unpriced, seconds = log.rows(
                    "SELECT total(json_extract(data, '$.cost')),"
                    " total(type = 'call_answered' AND json_extract(data, '$.cost') IS NULL),"
                    " total(json_extract(data, '$.seconds'))"
                    " FROM events WHERE run = ? AND type IN ('call_answered', 'evaluation_finished')",
                    (info.run,),
                )[0]
                found.append(_Usual(None if unpriced else cost / (info.candidates - 1), seconds / info.candidates))
    usual = {
        key: _Usual(_times(1 / len(found), _total([each.cost for each in found])), fmean(e.seconds for e in found))
        for key, found in samples.items()
        if found
    }
    return {info.run for info in runs if info.status == "finished"}, usual


def _times(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one * other


def _total(parts: list[float | None]) -> float | None:
    return None if None in parts else sum(part or 0.0 for part in parts)


def _least(*bounds: float | None) -> float | None:
    return min((each for each in bounds if each is not None), default=None)

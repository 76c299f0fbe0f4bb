"""What the runs that a study still lacks are likely to cost."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ....eventlog import events as ev
from ....eventlog.listing import list_runs
from ....eventlog.reader import Log, resolved
from ...policies.routing.router import as_shares
from ...prompts.calls import require_prices
from ...registry import is_model
from ...runs.launch import REAL, Outside
from ...tasks.contract import LoadedTask
from .models import terms_of
from .planning import Plan, Recipe

BYTES_PER_TOKEN = 3.5
PROGRAMS_IN_PROMPT = 4
GROWTH = 2
"""How many times longer than the initial program a typical candidate is."""
MIN_PROGRAM_BYTES = 1500
OTHER_TOKENS = (700, 500)
"""In a prompt and in a reply, beside programs and the task's description."""
_USED = """
SELECT total(json_extract(data, '$.cost')), total(type = 'call_answered' AND json_extract(data, '$.cost') IS NULL),
    total(json_extract(data, '$.seconds'))
FROM events WHERE run = ? AND type IN ('call_answered', 'call_failed', 'evaluation_finished')
"""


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
    """None unless the log holds a run of each task with each model, and the number of workers is known."""
    paying: bool
    priced: bool
    """Whether every model's prices are known."""


class _Usage(msgspec.Struct, frozen=True):
    """For one candidate."""

    cost: float | None = None
    seconds: float | None = None


async def estimate(plan: Plan, db: Path | None, outside: Outside = REAL) -> Estimate:
    """It also refuses a model that cannot be set up. It calls none."""
    study, terms = plan.study, plan.study.terms
    finished, usual = _past_usage(plan, db)
    runs: list[Estimate] = []
    for cell, recipe in enumerate(plan.recipes):
        if left := sum(run not in finished for run in study.runs(cell)):
            prices = await terms_of([recipe.settings], outside)
            require_prices(recipe.settings, prices)
            runs += [_one_run(recipe, prices, usual)] * left
    spare = sum(max(0, terms.max_repeats - len(study.runs(cell))) for cell in range(len(plan.recipes)))
    candidates = _total([each.candidates for each in runs])
    pace = None if plan.follows_cluster else 1 / min(plan.capacity()[1], len(runs) or 1)
    return Estimate(
        runs=len(runs),
        most_runs=len(runs) + spare,
        candidates=None if candidates is None else round(candidates),
        cost=_total([each.cost for each in runs]),
        measured=all(each.measured for each in runs),
        seconds=_times(pace, _total([each.seconds for each in runs])),
        paying=any(each.paying for each in runs),
        priced=all(each.priced for each in runs),
    )


def _one_run(recipe: Recipe, terms: dict[str, ev.ModelTerms], usual: dict[tuple[str, ...], _Usage]) -> Estimate:
    settings = recipe.settings
    candidates = min((each for each in (settings.budget, settings.max_evals) if each is not None), default=None)
    shares = as_shares({name: settings.model_options(name).weight for name in settings.models})
    known = {name: usual.get((recipe.loaded.task.fingerprint, name), _Usage()) for name in shares}
    paid = {name: seen.cost for name, seen in known.items() if is_model(name)}
    tokens = [settings.proposals * each for each in guess_tokens(recipe.loaded, PROGRAMS_IN_PROMPT)]
    prices = paid | {name: price_of(terms[name], *tokens) for name, price in paid.items() if price is None}
    price = _total([_times(shares[name], each) for name, each in prices.items()])
    pace = _total([_times(shares[name] / settings.workers, seen.seconds) for name, seen in known.items()])
    cost = _least(price and _times(candidates, price), settings.max_cost)
    seconds = _least(_times(candidates, pace), settings.max_time)
    priced = all(price_of(each, 1, 1) is not None for each in terms.values())
    return Estimate(1, 1, candidates, cost, None not in paid.values(), seconds, bool(terms), priced)


def guess_tokens(loaded: LoadedTask, programs_in_prompt: int) -> tuple[float, float]:
    """Of one prompt and of its reply, without reasoning."""
    task = loaded.task
    initial = len(loaded.contents[task.initial]) if task.initial else 0
    program = max(MIN_PROGRAM_BYTES, GROWTH * initial) / BYTES_PER_TOKEN
    prompt = OTHER_TOKENS[0] + len(task.description) / BYTES_PER_TOKEN + programs_in_prompt * program
    return prompt, OTHER_TOKENS[1] + program


def price_of(terms: ev.ModelTerms, input_tokens: float, output_tokens: float) -> float | None:
    if terms.input_price is None or terms.output_price is None:
        return None
    return (input_tokens * terms.input_price + output_tokens * terms.output_price) / 1e6


def _past_usage(plan: Plan, db: Path | None) -> tuple[set[str], dict[tuple[str, ...], _Usage]]:
    """The finished runs, and what a candidate has taken in the latest runs of each task with each lone model."""
    if not resolved(db).exists():
        return set(), {}
    usual: dict[tuple[str, ...], _Usage] = {}
    with Log(db) as log:
        runs = list_runs(log)
        for key in {(each.loaded.task.fingerprint, name) for each in plan.recipes for name in each.settings.models}:
            alike = [info for info in runs if (info.fingerprint, *info.models) == key and info.candidates > 1][-5:]
            if candidates := sum(info.candidates - 1 for info in alike):
                cost, unpriced, seconds = map(sum, zip(*(log.rows(_USED, (e.run,))[0] for e in alike), strict=True))
                usual[key] = _Usage(None if unpriced else cost / candidates, seconds / candidates)
    return {info.run for info in runs if info.status == "finished"}, usual


def _times(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one * other


def _total(parts: Sequence[float | None]) -> float | None:
    return None if None in parts else sum(part or 0.0 for part in parts)


def _least(*bounds: float | None) -> float | None:
    return min((each for each in bounds if each is not None), default=None)

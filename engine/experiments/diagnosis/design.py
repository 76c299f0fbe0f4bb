"""What a probe may try, and what it may spend. Everything that can be refused is refused here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ....analysis.reading import MIN_CANDIDATES
from ....analysis.traces import Configuration
from ....eventlog.events import ModelTerms
from ....words import counted
from ...config import configure, trust
from ...config.overrides import Overrides, with_overrides
from ...config.plugins import locate
from ...errors import InputError
from ...loop.replay import state_at
from ...policies.registry import Plugins
from ...prompts.calls import require_prices
from ...runs.launch import REAL, Outside
from ...settings import STOP_RULES, Settings
from ...state.money import REPLY_TOKENS
from ..studies.estimate import price_of
from ..studies.models import terms_of, without_options_of
from .case import Case, settings_of
from .planning import default_budget

HEADROOM = 1.5
"""The default limit in dollars, over the estimate. Prompts grow, and some methods ask questions of their own."""


@dataclass(frozen=True)
class Arm:
    settings: Settings
    plugins: Plugins
    given: Overrides
    """The user's part in those settings. A run that goes on gets it too, since it may mend what made that run fail."""


@dataclass(frozen=True)
class Design:
    arms: dict[Configuration, Arm]
    """The run's own configuration, and then its rivals."""
    candidates: int
    dollars: float | None
    """Both limits are totals over every probe of the run. With no prices known, there is none in dollars."""
    notes: list[str]

    @property
    def rivals(self) -> list[Configuration]:
        return list(self.arms)[1:]

    @property
    def calls_models(self) -> bool:
        return any(arm.settings.language_models for arm in self.arms.values())


async def design(case: Case, given: Overrides, methods: Sequence[str] = (), outside: Outside = REAL) -> Design:
    """In `given`, `models` are other generators, and `budget` and `max_cost` bound the whole probe."""
    run = case.run
    if run.imported:
        raise InputError(f"Run '{run.run}' was imported, and has no task to experiment on. Import more runs instead.")
    if run.proposed < MIN_CANDIDATES:
        made = counted(run.proposed, "candidate")
        raise InputError(f"Run '{run.run}' has {made}, and a probe needs {MIN_CANDIDATES}. Resume it first.")
    limits = with_overrides(Settings(), {key: given[key] for key in ("budget", "max_cost") if key in given}, {})
    common = {key: value for key, value in given.items() if key not in ("models", *STOP_RULES)}
    named = [name.strip() for name in given.get("models", ())]
    own_given = _for_own(case, common, named, methods)
    inherited, notes = trust.inherit(case.log, run.run, settings_of(run), own_given)
    own, plugins = configure.changed(replace(inherited, **dict.fromkeys(STOP_RULES)), own_given)

    arms = [Arm(own, plugins, own_given)]
    others = [name for name in named if name not in own_given.get("models", ()) and (name,) != own.models]
    if not others or not any(key.startswith("model.") for key in common):
        on_host = {key: value for key, value in common.items() if not key.startswith("model.")}
        for used in case.used_generators(others):  # With the server and the options that they had then.
            generator = {key: getattr(settings_of(used), key) for key in ("models", "guide", "model", "per_model")}
            arms.append(Arm(replace(own, **generator), plugins, on_host))
    known = {arm.settings.models for arm in arms}
    for name in (name for name in others if (name,) not in known):
        its = without_options_of({*named, *own.models} - {name, own.guide}, common)
        arms.append(Arm(*configure.changed(own, {**its, "models": [name]}), its))
    arms += [Arm(*configure.changed(own, {"search": each}), own_given) for each in methods or case.other_methods()]
    by_configuration = {Configuration.of(msgspec.to_builtins(arm.settings)): arm for arm in arms}
    if next(iter(by_configuration)) != run.configuration:
        raise InputError("A probe changes one component at a time. Name the others with --model and --search.")

    candidates = default_budget(run.proposed, len(by_configuration) - 1) if limits.budget is None else limits.budget
    if candidates < run.proposed:
        raise InputError(f"One experiment takes {run.proposed} candidates, as the run did. Raise --budget to that.")
    terms = await terms_of((arm.settings for arm in arms), outside)
    require_prices(limits, terms)
    dollars = _default_dollars(case, own, terms, candidates) if limits.max_cost is None else limits.max_cost
    return Design(by_configuration, candidates, dollars, notes)


def _for_own(case: Case, common: Overrides, named: Sequence[str], methods: Sequence[str]) -> Overrides:
    """A server that is given with other models is theirs. Naming the run's own model or method vouches for it."""
    own = settings_of(case.run)
    others = set(named) - set(own.models)
    common = without_options_of(others - {own.guide}, common)
    if not case.is_own(case.run):
        vouched: dict[str, object] = {"models": own.models} if set(own.models) <= set(named) else {}
        if own.search in map(locate, methods):
            vouched["search"] = own.search
        return {**common, **vouched}
    return {key: value for key, value in common.items() if not (others and key.rpartition(".")[0] == "model")}


def _default_dollars(case: Case, own: Settings, terms: dict[str, ModelTerms], candidates: int) -> float | None:
    """The run's tokens per candidate, at the dearest model's prices, with room to reserve the last calls."""
    usage, share = state_at(case.log, case.run.run).usage, HEADROOM * candidates / case.run.proposed
    tokens = share * usage.input_tokens, share * usage.output_tokens + REPLY_TOKENS * own.call_slots
    costs = [price_of(each, *tokens) for each in terms.values()]
    if not usage.calls or usage.uncounted_calls or None in costs:
        return None
    return math.ceil(100 * max(filter(None, costs), default=0)) / 100

"""The policies by name. Each is imported when a run first needs it."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name

import msgspec

from ..settings import Settings
from .policy import Options, Policy

SEARCH_METHODS = {
    "best-of-n": "search.best_of_n:BestOfN",
    "greedy": "search.greedy:Greedy",
    "mcts": "search.mcts:Mcts",
    "evolution": "search.evolution:Evolution",
    "map-elites": "search.map_elites:MapElites",
    "adaevolve": "search.adaevolve.method:AdaEvolve",
    "evox": "search.evox.method:EvoX",
    "pareto": "search.pareto:Pareto",
    "auto": "search.auto.method:Auto",
    "independent": "search.independent:Independent",
}
ALLOCATORS = {
    "full": "allocation.allocator:Full",
    "cascade": "allocation.cascade:Cascade",
    "adaptive": "allocation.adaptive:Adaptive",
    "agent": "allocation.agent:Agent",
    "as-needed": "allocation.as_needed:AsNeeded",
}
_OTHERS = {
    "weighted": "routing.router:Router",
    "routing": "routing.adaptive:AdaptiveRouter",
    "edit-form": "routing.edit_form:EditForm",
    "diagnosis": "diagnosis.watch:Watch",
    "genes": "genes.policy:Genes",
    "planner": "search.planner:Planner",
    "tune": "tuning.tuner:Tuner",
    "analyze": "search.analyst:Analyst",
}
BUILT_IN = SEARCH_METHODS | ALLOCATORS | _OTHERS

Plugins = Mapping[str, type[Policy]]
"""Users' own search methods, by the name in the settings. Only what a user has asked for is ever loaded."""


def roles(settings: Settings) -> dict[str, str]:
    """The name of the policy in each role. They act in this order."""
    names = {
        "diagnosis": "diagnosis",
        "allocator": settings.allocator,
        "router": "routing" if settings.mixture == "adaptive" else "weighted",
        "edit": "edit-form",
        "analyst": "analyze" if settings.analyze else None,
        "genes": None if settings.genes == "off" or not settings.prompted else "genes",
        "planner": "planner" if settings.planner else None,
        "search": settings.search,
        "tuner": None if settings.tune == "off" else "tune",
    }
    return {role: name for role, name in names.items() if name is not None}


@cache
def built_in(name: str) -> type[Policy]:
    kind: type[Policy] = resolve_name(f"{__package__}.{BUILT_IN[name]}")
    return kind


def policy_class(name: str, plugins: Plugins) -> type[Policy]:
    """A policy that is not at hand is stood in for by one that does nothing, so that its run can still be read."""
    return built_in(name) if name in BUILT_IN else plugins.get(name, Policy)


def options_class(kind: type[Policy]) -> type[Options]:
    return type(kind().options)


def create(kind: type[Policy], settings: Settings) -> Policy:
    wanted = options_class(kind)
    given = settings.options.get(kind.name, {})
    known = {key: value for key, value in given.items() if key in wanted.__struct_fields__}
    return kind(options=msgspec.convert(known, wanted))

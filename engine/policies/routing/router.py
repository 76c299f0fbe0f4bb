"""Which generator writes a candidate."""

from random import Random
from typing import ClassVar

from ....eventlog.events import Choice
from ...registry import is_agent, reads_prompts
from ...state.state import State
from ..policy import Policy

TACTIC = "tactic"
"""The tag of a choice whose cue is the whole point of it, so that it must go to a generator that can read."""


class Router(Policy):
    """A fixed mixture, by each model's weight."""

    name: ClassVar[str] = "weighted"

    def notes(self, run: State) -> list[str]:
        if run.settings.proposals > 1 and not run.settings.prompted:
            return ["`proposals` needs a model, so it is off: each mutation is a candidate."]
        return []

    def shares(self, run: State) -> dict[str, float]:
        """Each generator's share of the candidates."""
        return weighted_shares(run)

    def route(self, run: State, choice: Choice, rng: Random) -> str:
        models = able_models(run, choice)
        if len(models) == 1:
            return models[0]
        shares = self.shares(run)
        weights = [shares[name] for name in models]
        return rng.choices(models, weights if any(weights) else None)[0]


def weighted_shares(run: State) -> dict[str, float]:
    return as_shares({name: run.settings.model_options(name).weight for name in run.settings.models})


def as_shares(weights: dict[str, float]) -> dict[str, float]:
    """Weights that are all zero count as equal."""
    total = sum(weights.values())
    return {name: weight / total if total else 1 / len(weights) for name, weight in weights.items()}


def able_models(run: State, choice: Choice) -> list[str]:
    """`mutate` cannot draft, debug or follow a tactic, so it gets that work only if there is no model."""
    needs_a_model = (choice.operator in ("draft", "debug") or TACTIC in choice.tags) and run.settings.prompted
    able = [name for name in run.settings.models if reads_prompts(name) or not needs_a_model]
    stalled = run.stall >= run.settings.coder_after
    return [name for name in able if stalled or not is_agent(name)] or able

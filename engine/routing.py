"""Which generator writes a candidate."""

from random import Random
from typing import ClassVar

from ..eventlog.events import Choice
from .policy import Policy
from .settings import MUTATE
from .state import State


class Router(Policy):
    """A fixed mixture, by each model's weight."""

    name: ClassVar[str] = "weighted"

    def route(self, run: State, choice: Choice, rng: Random) -> str:
        models = able_models(run, choice)
        if len(models) == 1:
            return models[0]
        weights = [run.settings.model_options(name).weight for name in models]
        return rng.choices(models, weights if any(weights) else None)[0]


def able_models(run: State, choice: Choice) -> list[str]:
    """`mutate` can neither draft nor debug, so it gets that work only if there is no model."""
    needs_a_model = choice.operator in ("draft", "debug") and not run.settings.only_mutate
    return [name for name in run.settings.models if not (needs_a_model and name == MUTATE)]

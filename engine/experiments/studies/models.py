"""The models of an experiment that has several, before any run starts."""

from collections.abc import Collection, Iterable
from contextlib import AsyncExitStack
from typing import Any

from ....eventlog.events import ModelTerms
from ...config.overrides import Overrides
from ...runs.launch import Outside, connect_model
from ...settings import Settings


async def terms_of(runs: Iterable[Settings], outside: Outside) -> dict[str, ModelTerms]:
    """Connecting calls no model, and finds a missing key before anything is spent."""
    async with AsyncExitStack() as stack:
        by_model = {name: settings for settings in runs for name in settings.language_models}
        return {name: connect_model(stack, name, settings, outside)[1] for name, settings in by_model.items()}


def without_options_of(models: Collection[str], given: Overrides) -> dict[str, Any]:
    """A run refuses the options of a model that it does not have."""
    sections = {f"model.{name}" for name in models}
    return {key: value for key, value in given.items() if key.rpartition(".")[0] not in sections}

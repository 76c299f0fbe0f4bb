"""The models of an experiment that has several, before any run starts."""

from collections.abc import Collection, Iterable
from contextlib import AsyncExitStack
from typing import Any

import msgspec

from ....eventlog.events import ModelTerms
from ...config.overrides import Overrides
from ...errors import SetupError
from ...models.model import ModelError
from ...models.retry import RetryingModel
from ...runs.launch import Outside
from ...settings import Settings


def connected(
    stack: AsyncExitStack, name: str, settings: Settings, outside: Outside
) -> tuple[RetryingModel, ModelTerms]:
    """Connecting calls no model, and finds a missing key before anything is spent."""
    options = settings.model_options(name)
    try:
        model = outside.connect(name, options)
    except ModelError as error:
        raise SetupError(str(error)) from error
    stack.push_async_callback(model.aclose)
    return RetryingModel(model, options.patience), msgspec.convert(model.terms, ModelTerms, from_attributes=True)


async def terms_of(runs: Iterable[Settings], outside: Outside) -> dict[str, ModelTerms]:
    async with AsyncExitStack() as stack:
        by_model = {name: settings for settings in runs for name in settings.language_models}
        return {name: connected(stack, name, settings, outside)[1] for name, settings in by_model.items()}


def without_options_of(models: Collection[str], given: Overrides) -> dict[str, Any]:
    """A run refuses the options of a model that it does not have."""
    sections = {f"model.{name}" for name in models}
    return {key: value for key, value in given.items() if key.rpartition(".")[0] not in sections}

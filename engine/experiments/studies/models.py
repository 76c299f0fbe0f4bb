"""The models of an experiment that has several, before any run starts."""

from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from ....eventlog.events import ModelTerms
from ...config.overrides import Overrides
from ...errors import SetupError
from ...models.model import ModelError
from ...runs.launch import Outside
from ...settings import Settings


async def terms_of(runs: Iterable[Settings], outside: Outside) -> dict[str, ModelTerms]:
    """Connecting calls no model, and finds a missing key before anything is spent."""
    terms = {}
    for name, settings in {name: each for each in runs for name in each.language_models}.items():
        try:
            model = outside.connect(name, settings.model_options(name))
        except ModelError as error:
            raise SetupError(str(error)) from error
        terms[name] = msgspec.convert(model.terms, ModelTerms, from_attributes=True)
        await model.aclose()
    return terms


def without_options_of(models: Collection[str], given: Overrides) -> dict[str, Any]:
    """A run refuses the options of a model that it does not have."""
    sections = {f"model.{name}" for name in models}
    return {key: value for key, value in given.items() if key.rpartition(".")[0] not in sections}

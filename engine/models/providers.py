"""Turn a model's name into a client."""

import os

from .endpoints import PROVIDERS, resolve
from .model import Model, ModelOptions


def connect(name: str, options: ModelOptions) -> Model:
    """A client for `name`, without touching the network. Raises ModelError("config") if there can be none."""
    # Clients are imported late, so that commands which call no model never load aiohttp.
    name = name.strip()
    if name.startswith("command:"):
        from .command import CommandModel

        return CommandModel(name.removeprefix("command:"), options)
    from .remote import RemoteModel

    return RemoteModel(resolve(name, options), options)


def provider_of(name: str) -> str | None:
    """The known provider that a model's name starts with, if any."""
    prefix, slash, _ = name.strip().lower().partition("/")
    return prefix if slash and prefix in PROVIDERS else None


def key_status() -> dict[str, bool]:
    """Whether each provider's key variable is set."""
    return {
        variable: bool(os.environ.get(variable, "").strip())
        for provider in PROVIDERS.values()
        for variable in provider.key_variables
    }

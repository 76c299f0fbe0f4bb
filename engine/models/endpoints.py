"""From a model's name and options to a server, and to the one key that this server may see."""

import difflib
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit, urlunsplit

from ..registry import DEFAULT_GENERATOR
from .model import ModelError, ModelOptions, check_url
from .secrets import REDACTED, redact
from .texts import clean


@dataclass(frozen=True)
class Provider:
    name: str
    url: str
    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    """How its models' names start; used only to suggest a provider."""
    models: tuple[str, ...] = ()
    """Its current models; used only to suggest one."""


OPENAI = Provider(
    "openai",
    "https://api.openai.com/v1",
    ("OPENAI_API_KEY",),
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    ("gpt", "chatgpt", "o1", "o3", "o4"),
    ("gpt-6.2-sol", "gpt-6-luna", "gpt-6.1-terra", "gpt-6.3-astra"),
)
ANTHROPIC = Provider(
    "anthropic",
    "https://api.anthropic.com/v1",
    ("ANTHROPIC_API_KEY",),
    ("ANTHROPIC_BASE_URL",),
    ("claude",),
    ("claude-sonnet-5-6", "claude-haiku-5-5", "claude-opus-5-6", "claude-fable-5-2"),
)
GEMINI = Provider(
    "gemini",
    "https://generativelanguage.googleapis.com/v1beta/openai",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ("GEMINI_BASE_URL",),
    ("gemini", "google"),
    ("gemini-4-neon", "gemini-4-hydrogen", "gemini-4-carbon"),
)
DEEPSEEK = Provider(
    "deepseek",
    "https://api.deepseek.com/v1",
    ("DEEPSEEK_API_KEY",),
    ("DEEPSEEK_BASE_URL",),
    ("deepseek",),
    ("deepseek-flash", "deepseek-v4-pro"),
)
OPENROUTER = Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), ("OPENROUTER_BASE_URL",))
OLLAMA = Provider("ollama", "http://localhost:11434/v1", (), ("OLLAMA_HOST",))
PROVIDERS = {provider.name: provider for provider in (OPENAI, ANTHROPIC, GEMINI, DEEPSEEK, OPENROUTER, OLLAMA)}


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    """Whose dialect the server speaks."""
    url: str
    names: tuple[str, ...]
    """What the server may call the model, likeliest first."""
    key_advice: str
    """What to do if the server turns the key down."""
    key: str | None = field(default=None, repr=False)

    @property
    def official(self) -> bool:
        return self.url == self.provider.url

    @property
    def is_openai(self) -> bool:
        """OpenAI's own server, and not merely one that speaks its dialect."""
        return self.provider is OPENAI and self.official

    def without_key(self, message: str) -> str:
        """An error message may quote a key that is too short for `clean` to take it for one."""
        return clean(message.replace(self.key, REDACTED) if self.key and len(self.key) > 3 else message)

    def route(self, path: str) -> str:
        parts = urlsplit(self.url)
        return urlunsplit(parts._replace(path=parts.path + path))


def resolve(name: str, options: ModelOptions) -> Endpoint:
    prefix, _, rest = name.partition("/")
    named = PROVIDERS.get(prefix.lower())
    if named is DEEPSEEK and not _has_variable(DEEPSEEK) and (options.task_url or _user_url(OPENAI, options)):
        named = None  # gateways call its models "deepseek/NAME" too
    if not (rest if named else name):
        raise ModelError("config", f"The model name {name!r} is incomplete. Write it as PROVIDER/NAME.")
    provider = named or OPENAI
    url, from_user = _user_url(provider, options), True
    if options.task_url and not options.base_url:
        provider = _owner(options.task_url) or provider
        url = _user_url(provider, options)
        # The environment reroutes a provider's own URL, but not some other server that the task names.
        if not url or not (_owner(options.task_url) or url == _tidy(options.task_url, provider)):
            url, from_user = _tidy(options.task_url, provider), False
    elif url is None and named is None:
        raise ModelError("config", _unknown_name(name))
    url = url or provider.url

    owner = _owner(url)
    variables = owner.key_variables if owner else ()
    if from_user and owner is not OLLAMA:
        variables += provider.key_variables
    if from_user and options.api_key_env:
        variables = (options.api_key_env,)
    if owner:
        provider, url = owner, owner.url
    required = bool(owner and owner.key_variables) or bool(from_user and options.api_key_env)
    key, advice = _find_key(variables, url, from_user)
    if required and key is None:
        raise ModelError("config", f"No API key for {name} at {url}. {advice}")

    if owner is DEEPSEEK:
        names: tuple[str, ...] = (name.removeprefix("deepseek/"),)
    elif named is not provider or (provider is OPENROUTER and "/" not in rest):
        names = (name,)  # OpenRouter's own names look like "anthropic/X" and "openrouter/auto"
    else:
        names = (rest,) if owner else (rest, name)  # a server of open models may say "openai/gpt-oss-20b"
    return Endpoint(provider, url, names, advice, key)


def suggestion(name: str) -> str:
    """A sentence that names the provider's current models, nearest first, for a PROVIDER/NAME that is none of them."""
    prefix, _, rest = name.strip().lower().partition("/")
    models = PROVIDERS[prefix].models if prefix in PROVIDERS else ()
    if not models or rest in models:
        return ""
    nearest = sorted(models, key=lambda model: -difflib.SequenceMatcher(None, rest, model).ratio())
    return f" It may be misspelt or retired. Current models: {', '.join(f'{prefix}/{each}' for each in nearest)}."


def _has_variable(provider: Provider) -> bool:
    return any(map(os.environ.get, provider.key_variables + provider.url_variables))


def _user_url(provider: Provider, options: ModelOptions) -> str | None:
    if options.base_url:
        return _tidy(options.base_url, provider)
    for variable in provider.url_variables:
        if url := os.environ.get(variable, "").strip():
            if provider is OLLAMA and "://" not in url:  # Ollama's own form is HOST or HOST:PORT
                url = f"http://{url}" if url.rpartition(":")[2].isdigit() else f"http://{url}:11434"
            try:
                check_url(variable, url)
            except ValueError as error:
                raise ModelError("config", f"{error}.") from None
            return _tidy(url, provider)
    return None


def _tidy(url: str, provider: Provider) -> str:
    """The base URL, however it was typed: with a final slash, or with the route already on it."""
    parts = urlsplit(url.strip())
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")
    path = path.removesuffix("/responses")
    if provider in (ANTHROPIC, OLLAMA) and not path.endswith("/v1"):
        path += "/v1"  # their own tools take the URL without it
    return urlunsplit((parts.scheme, parts.netloc.lower(), path, parts.query, ""))


def _owner(url: str) -> Provider | None:
    """The provider whose own URL this is."""
    for provider in PROVIDERS.values():
        own = provider.url + "/"
        given = _tidy(url, OPENAI).replace("//127.0.0.1:", "//localhost:") + "/"
        if own.startswith(given) or own == given.removesuffix("v1/"):
            return provider
    return None


def _find_key(variables: tuple[str, ...], url: str, from_user: bool) -> tuple[str | None, str]:
    for variable in variables:
        if key := os.environ.get(variable, "").strip().strip("\"'"):
            if not (key.isascii() and key.isprintable()):
                raise ModelError("config", f"{variable} has a character that no key has. Set it again.")
            return key, f"Check the key in {variable}."
    advice = f"Set {variables[0]}, or name" if variables else "Name"
    if from_user:
        return None, f"{advice} the key's variable with --set model.api_key_env=VARIABLE."
    return None, (
        f"{advice} the URL yourself with --base-url {url} if you trust it with your OPENAI_API_KEY: "
        "a URL from a task's file gets no key but its own provider's."
    )


def _unknown_name(name: str) -> str:
    prefix, slash, rest = name.partition("/")
    close = difflib.get_close_matches(prefix.lower(), [*PROVIDERS] if slash else [DEFAULT_GENERATOR], n=1)
    close += [each.name for each in PROVIDERS.values() if name.lower().startswith(each.families)]
    guess = ""
    if close:
        guess = " Did you mean " + (f"{close[0]}/{rest or name}?" if close[0] in PROVIDERS else f"{close[0]}?")
    return redact(
        f"No provider is known for the model {name!r}.{guess} Use PROVIDER/NAME with one of "
        f"{', '.join(PROVIDERS)}; or any name with --base-url URL; or command:PROGRAM; or {DEFAULT_GENERATOR}."
    )

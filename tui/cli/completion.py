"""What the shell offers on Tab, beyond the commands and options that click knows."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from ...eventlog.errors import LogError
from ...eventlog.reader import Log


def runs(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    try:
        with Log(context.params.get("db")) as log:
            # The shell would expand an odd name, which may come from someone else's log.
            return [name for name in _starting(typed, log.run_names()) if shlex.quote(name) == name]
    except LogError:
        return []


def tasks(_: click.Context, __: click.Parameter, typed: str) -> list[str] | list[CompletionItem]:
    from ...engine.tasks.loading import bundled_tasks

    bundled = _starting(typed, bundled_tasks())
    is_path = not bundled or any(path.name.startswith(typed) for path in Path().iterdir() if typed)
    return [CompletionItem(typed, type="file")] if is_path else bundled


def search_methods(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from ...engine.policies.registry import SEARCH_METHODS

    return _starting(typed, SEARCH_METHODS)


def allocators(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from ...engine.policies.registry import ALLOCATORS

    return _starting(typed, ALLOCATORS)


def _starting(typed: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(typed)]

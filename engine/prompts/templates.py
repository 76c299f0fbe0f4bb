"""Prompt templates: the files beside this one, or a task's own of the same name."""

import re
from functools import cache
from importlib import resources

from ...eventlog.events import Quote
from ..policy import Pieces
from ..state import State

_PLACEHOLDER = re.compile(r"(\$\w+|\$\{\w+\})")


def names() -> list[str]:
    files = resources.files(__package__).iterdir()
    return sorted(file.name.removesuffix(".md") for file in files if file.name.endswith(".md"))


@cache
def _own(name: str) -> str:
    return resources.files(__package__).joinpath(f"{name}.md").read_text(encoding="utf-8")


def render(run: State, template: str, /, **values: str | Pieces) -> list[str | Quote]:
    """Fill in each `$name`. Values are never searched for placeholders, and any other `$` stays as it is."""
    text = run.texts[run.task.templates[template]] if template in run.task.templates else _own(template)
    pieces: list[str | Quote] = []
    for index, part in enumerate(_PLACEHOLDER.split(text.strip())):
        value = values.get(part.strip("${}"), part) if index % 2 else part
        pieces += [value] if isinstance(value, str) else value
    return pieces

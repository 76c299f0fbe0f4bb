"""Prompt templates: the files beside this one, or a task's own of the same name."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from importlib import resources

from ...eventlog.events import Quote, Task, TextId
from ..errors import InputError, unknown
from ..state.state import State
from .calls import Pieces

_PLACEHOLDER = re.compile(r"(\$\w+|\$\{\w+\})")
_LOOKALIKE = re.compile(r"\$\{?\w{1,20}\b\}?|\{\w{1,20}\}")


def names() -> list[str]:
    files = resources.files(__package__).iterdir()
    return sorted(file.name.removesuffix(".md") for file in files if file.name.endswith(".md"))


def check(task: Task, contents: Mapping[TextId, bytes]) -> None:
    """Refuse a task's template that would not do what its author meant. `contents` are those not yet recorded."""
    for name, key in task.templates.items():
        if name not in names():
            raise unknown("prompt template", name, names())
        if key not in contents:
            continue
        text = contents[key].decode(errors="replace")
        if name in ("draft", "improve", "debug", "crossover") and not text.strip():
            raise InputError(f"prompts/{name}.md is empty. Delete it to use evolog's own.")
        unused = _placeholders(_own(name)) - _placeholders(text)
        for written in dict.fromkeys(_LOOKALIKE.findall(text)):
            if meant := get_close_matches(written.strip("${}").lower(), unused, n=1, cutoff=0.8):
                raise InputError(f"prompts/{name}.md has {written}, which nothing fills in. Did you mean ${meant[0]}?")


def _placeholders(text: str) -> set[str]:
    return {each.strip("${}") for each in _PLACEHOLDER.findall(text)}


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

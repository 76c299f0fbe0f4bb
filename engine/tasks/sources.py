"""A program as the files that a person or an agent edits, and those files as a program."""

from collections.abc import Callable, Mapping

from ...eventlog.events import Task, TextId
from ..errors import InputError
from ..programs import bundle
from ..programs.edits import Edit, EditError
from ..programs.regions import has_markers, join_lines, split_lines
from ..programs.rewrites import confine, fit_rewrite

Read = Callable[[TextId], bytes]


def files_of(task: Task, read: Read, code: str) -> dict[str, str]:
    return bundle.split(task, code) if code else dict.fromkeys(bundle.program_files(task), "")


def program_of(task: Task, read: Read, base: str, files: Mapping[str, str]) -> Edit:
    """What is fixed in `base` is restored, and the plan says so. A file that is left out stays as it is."""
    old = files_of(task, read, base)
    fitted = {name: _fitted(text, files.get(name, text), task.language) for name, text in old.items()}
    try:
        code = bundle.join({name: join_lines(lines) for name, (lines, _) in fitted.items()})
    except InputError as error:
        raise EditError(str(error)) from None
    if not code.strip():
        raise EditError("The program is empty.")
    dropped = any(was_dropped for _, was_dropped in fitted.values())
    return Edit(code, "(Changes outside the EVOLVE-BLOCK markers were dropped.)" * dropped)


def _fitted(old: str, new: str, language: str) -> tuple[list[str], bool]:
    fit = fit_rewrite if has_markers(old) and not has_markers(new) else confine
    return fit(split_lines(old), split_lines(new), language)

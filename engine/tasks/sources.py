"""A program as the files that a person or an agent edits, and those files as a program."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from ...eventlog.events import Task, TextId
from ..errors import InputError
from ..programs import bundle
from ..programs.edits import Edit, EditError
from ..programs.regions import has_markers, join_lines, split_lines
from ..programs.rewrites import confine, fit_rewrite
from .repository.spec import FORMAT as REPOSITORY
from .repository.style import read_lines
from .repository.targets import editable_part, edited_files, recorded_targets

Read = Callable[[TextId], bytes]


def files_of(task: Task, read: Read, code: str) -> dict[str, str]:
    """In a repository the files are whole, though the program is a part of each, unless that part does not fit."""
    texts = bundle.split(task, code) if code else dict.fromkeys(bundle.program_files(task), "")
    if task.format == REPOSITORY:
        with suppress(bundle.BundleError):
            files = edited_files(*recorded_targets(task, read), texts)
            return {name: join_lines(read_lines(content)) for name, content in files.items()}
    return texts


def program_of(task: Task, read: Read, base: str, files: Mapping[str, str]) -> Edit:
    """What is fixed in `base` is restored, and the plan says so. A file that is left out stays as it is."""
    old, elsewhere = bundle.split(task, base) if base else files_of(task, read, base), list[str]()
    if task.format == REPOSITORY:
        targets, originals = recorded_targets(task, read)
        parts = {name: editable_part(originals[name], targets[name], files[name]) for name in old if name in files}
        files = {name: text for name, (text, _) in parts.items()}
        elsewhere = [name for _, names in parts.values() for name in names]
    fitted = {name: _fitted(text, files.get(name, text), task.language) for name, text in old.items()}
    try:
        code = bundle.join({name: join_lines(lines) for name, (lines, _) in fitted.items()})
    except InputError as error:
        raise EditError(str(error)) from None
    if not code.strip():
        raise EditError("The program is empty.")
    if elsewhere:
        return Edit(code, f"(Changes to {', '.join(elsewhere[:5])} were dropped, as --edit does not name them.)")
    dropped = any(was_dropped for _, was_dropped in fitted.values())
    return Edit(code, "(Changes outside the EVOLVE-BLOCK markers were dropped.)" * dropped)


def _fitted(old: str, new: str, language: str) -> tuple[list[str], bool]:
    fit = fit_rewrite if has_markers(old) and not has_markers(new) else confine
    return fit(split_lines(old), split_lines(new), language)

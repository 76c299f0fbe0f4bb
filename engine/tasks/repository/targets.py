"""What `--edit` names, as the text of a program, and the files that a candidate's text stands for."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ....eventlog.events import Task, TextId
from ...errors import InputError, unknown
from ...programs.bundle import BundleError, program_files
from ...programs.regions import join_lines, split_lines
from ..spec import recorded_spec
from .excerpts import excerpt, excerpt_of_edit
from .spec import RepositorySpec
from .splicing import splice
from .style import indent_unit, read_lines, reindent, write_lines
from .syntax import Source, literal_lines

Targets = Mapping[str, Sequence[str]]
"""The names that may change in each file. None means the whole file."""


def group_targets(targets: Sequence[str]) -> dict[str, list[str]]:
    """From `FILE` and `FILE::NAME`. A target within another is dropped."""
    files: dict[str, list[str]] = {}
    for file, _, name in (target.partition("::") for target in dict.fromkeys(targets)):
        files.setdefault(file, []).append(name)
    return {
        file: [] if "" in names else [name for name in names if name.rpartition(".")[0] not in names]
        for file, names in files.items()
    }


def editable_text(file: str, content: bytes, names: Sequence[str]) -> str:
    """What a model is given of one file."""
    if b"\0" in content:
        raise InputError(f"{file} is not text, so it cannot be edited. If it is in UTF-16, save it as UTF-8.")
    if not names:
        return join_lines(read_lines(content))
    if not file.endswith(".py"):
        raise InputError(f"FILE::NAME is for Python. Give the whole file: --edit {file}")
    try:
        source = Source(read_lines(content))
    except SyntaxError as error:
        raise InputError(
            f"evolog's Python cannot parse line {error.lineno} of {file}: {error.msg}. "
            f"If the file needs a newer Python, install evolog under that one, or give the whole file: --edit {file}"
        ) from None
    for name in names:
        if source.find(name) is None:
            if methods := [each for each in source.names() if each.endswith(f".{name}")]:
                raise InputError(f"`{name}` is a method. Give it with its class: --edit {file}::{methods[0]}")
            raise InputError(f"In {file}: {unknown('function or class', name, source.names())}")
    return join_lines(excerpt(source, names))


def editable_part(original: bytes, names: Sequence[str], text: str) -> tuple[str, list[str]]:
    """Of a file that someone has edited, and the names whose changes are left out. The scorer faults what is broken."""
    with suppress(SyntaxError, BundleError):
        if names:
            lines, dropped = excerpt_of_edit(Source(read_lines(original)), names, Source(split_lines(text)))
            return join_lines(lines), dropped
    return text, []


def recorded_targets(task: Task, read: Callable[[TextId], bytes]) -> tuple[Targets, dict[str, bytes]]:
    """With the original of each file."""
    targets = group_targets(recorded_spec(RepositorySpec, task.spec).targets)
    if list(targets) != program_files(task) or not targets.keys() <= task.files.keys():
        raise InputError("The recorded task's targets are not its recorded files.")
    return targets, {name: read(task.files[name]) for name in targets}


def edited_files(targets: Targets, originals: Mapping[str, bytes], texts: Mapping[str, str]) -> dict[str, bytes]:
    """The files as a candidate has them. Raises `BundleError` if it changes more than it may."""
    files = {}
    for file, names in targets.items():
        old, new = read_lines(originals[file]), split_lines(texts[file])
        files[file] = write_lines(
            originals[file], splice(Source(old), names, new) if names else _restyled(file, old, new)
        )
    return files


def _restyled(file: str, old: list[str], new: list[str]) -> list[str]:
    """A whole file in the original's indentation, where that brings it closer to the original."""
    literal: set[int] = set()
    if file.endswith(".py"):
        with suppress(SyntaxError):
            literal = literal_lines(Source(new).tree)
    moved, known = reindent(new, ("", indent_unit(new)), ("", indent_unit(old)), literal), set(old)
    return max(new, moved, key=lambda lines: sum(line in known for line in lines))

"""Several files as one text, so that a candidate is one atomic change to them.

Each file follows a header line. A file without EVOLVE-BLOCK markers is wrapped in a pair, so the
headers always lie outside the regions that an edit may change.
"""

import re
from collections.abc import Mapping

from ...eventlog.events.task import Task
from ..errors import InputError
from .languages import language_of
from .regions import has_markers, join_lines, split_lines

_HEADER = re.compile(r"\s*(?:#|//) ={3,} FILE: (.+?) ={3,}\s*")
_WRAPPER = re.compile(r"\s*(?:#|//) EVOLVE-BLOCK-(?:START|END) \(whole file\)\s*")
_HASH_COMMENTS = {"python", "bash", "julia", "perl", "r", "ruby", "text"}


class BundleError(ValueError):
    """A candidate's files are not those that the task lists."""


def join(files: Mapping[str, str]) -> str:
    if len(files) == 1:
        return next(iter(files.values()))
    comment = "#" if language_of(next(iter(files))) in _HASH_COMMENTS else "//"
    start, end = (f"{comment} EVOLVE-BLOCK-{edge} (whole file)" for edge in ("START", "END"))
    lines = []
    for name, text in files.items():
        if any(map(_HEADER.fullmatch, split_lines(text))):
            raise InputError(f"{name} holds a FILE header, which only evolog writes. Remove that line.")
        body = split_lines(text) if has_markers(text) else [start, *split_lines(text), end]
        lines += [f"{comment} ===== FILE: {name} =====", *body]
    return join_lines(lines)


def program_files(task: Task) -> list[str]:
    """The names of the files that may change."""
    return [str(name) for name in task.spec.get("programs") or [task.program]]


def split(task: Task, code: str) -> dict[str, str]:
    """A candidate's files by name. Raises `BundleError` unless they are exactly the listed ones."""
    names = program_files(task)
    if len(names) == 1:
        return {names[0]: code}
    files = _sections(split_lines(code), names)
    if missing := [name for name in names if name not in files]:
        raise BundleError(f"The FILE header of {missing[0]} is missing.")
    return {name: join_lines([line for line in files[name][1:] if not _WRAPPER.fullmatch(line)]) for name in names}


def pair_files(parent: list[str], rewrite: list[str]) -> list[tuple[list[str], list[str]]]:
    """Each file of a bundle beside its rewrite, so that they are fitted one by one. A file left out is unchanged.

    Text without headers makes one pair. Raises `BundleError` for a file that the parent does not have.
    """
    if not parent or not _HEADER.fullmatch(parent[0]):
        return [(parent, rewrite)]
    names = [header[1] for header in map(_HEADER.fullmatch, parent) if header]
    start = next((i for i, line in enumerate(rewrite) if _HEADER.fullmatch(line)), None)
    if len(names) < 2 or start is None:
        return [(parent, rewrite)]
    old, new = _sections(parent, names), _sections(rewrite[start:], names)
    if names[0] not in new and "".join(rewrite[:start]).strip():
        new[names[0]] = ["", *rewrite[:start]]
    return [(lines, new.get(name, lines)[1:]) for name, lines in old.items()]


def _sections(lines: list[str], names: list[str]) -> dict[str, list[str]]:
    """The lines of each file, its header first."""
    files: dict[str, list[str]] = {}
    section: list[str] = []
    known = set(names)
    for line in lines:
        if header := _HEADER.fullmatch(line):
            if header[1] not in known:
                raise BundleError(f"{header[1]} is not a file that may change. Those are: {', '.join(names)}.")
            if header[1] in files:
                raise BundleError(f"{header[1]} appears twice.")
            section = files[header[1]] = []
        elif not files and line.strip():
            raise BundleError("There is text above the first FILE header.")
        section.append(line)
    return files

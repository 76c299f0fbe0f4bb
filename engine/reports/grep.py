"""Where a text occurs in a log's programs, plans, replies and feedback."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import msgspec

from ...eventlog.documents import Document, documents
from ...eventlog.reader import END, Log
from ...eventlog.text_index import shortlist
from ..errors import InputError


class Match(msgspec.Struct, frozen=True, gc=False):
    run: str
    candidate: int | None
    """None in a reply that was for no candidate, such as a guide's."""
    where: str
    """`program`, `plan`, `reply` or `feedback`."""
    line: str
    """The line in which the match starts."""
    line_number: int


class Repeated(NamedTuple):
    first: Match
    others: int
    """Candidates of the same run that kept or repeated the line."""


def grep(log: Log, text: str, run: str | None = None, ignore_case: bool = False) -> list[Match]:
    """Of every run unless one is named, in the log's order. `text` is literal, and may have several lines."""
    if not text.strip():
        raise InputError("Give a text to search for.")
    run = None if run is None else log.find_run(run)
    lines = re.split(r"\r?\n", text.encode(errors="replace").decode())
    longest, flags = max(chain(*(line.split("\0") for line in lines)), key=len), re.IGNORECASE * ignore_case
    pattern, key = re.compile(r"\r?\n".join(map(re.escape, lines)), flags), re.compile(re.escape(longest), flags)

    def has_key(document: Document) -> bool:
        is_wanted = run in (None, document.run) and document.seq <= (log.until or END)
        return is_wanted and bool(key.search(log.texts[document.text]))

    found: Iterable[Document] | None = shortlist(log, longest, has_key)
    if found is None:
        found = chain.from_iterable(documents(log, run))
    # A re-check can give a candidate the same feedback again.
    return list(dict.fromkeys(match for document in found for match in _matches(log, document, pattern)))


def by_line(matches: Iterable[Match]) -> list[Repeated]:
    lines = defaultdict(list)
    for match in matches:
        lines[match.run, match.where, match.line.strip()].append(match)
    return [Repeated(same[0], len({each.candidate for each in same}) - 1) for same in lines.values()]


def _matches(log: Log, document: Document, pattern: re.Pattern[str]) -> Iterator[Match]:
    text, start, number = log.texts[document.text], 0, 1
    while found := pattern.search(text, start):
        number += text.count("\n", start, found.start())
        end = text.find("\n", found.start()) + 1 or len(text)
        line = text[text.rfind("\n", 0, found.start()) + 1 : end].rstrip("\r\n")
        yield Match(document.run, document.candidate, document.place, line, number)
        start, number = end, number + 1

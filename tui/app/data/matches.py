"""The lines of a log in which a text occurs."""

from collections import defaultdict
from typing import NamedTuple

from ....engine.reports.grep import Match, grep
from ....eventlog.reader import Log


class Found(NamedTuple):
    first: Match
    others: int
    """Candidates of the same run that kept or repeated the line."""


def find(log: Log, text: str) -> list[Found]:
    lines = defaultdict(list)
    for match in grep(log, text, ignore_case=text == text.lower()):
        lines[match.run, match.where, match.line.strip()].append(match)
    return [Found(matches[0], len({each.candidate for each in matches}) - 1) for matches in lines.values()]

"""The texts that can be searched: each candidate's program, plan and feedback, and each reply."""

from collections.abc import Iterator
from typing import NamedTuple

from .events import TextId
from .reader import Log


class Document(NamedTuple):
    seq: int
    run: str
    candidate: int | None
    """None for a reply that was for no candidate."""
    place: str
    text: TextId


_SELECT = """SELECT seq, run, candidate, type,
        json_extract(data, CASE type WHEN 'call_answered' THEN '$.reply' WHEN 'candidate_written' THEN '$.code'
            ELSE '$.feedback' END),
        json_extract(data, '$.plan')
    FROM events WHERE type IN ('call_answered', 'candidate_written', 'candidate_settled')"""
_PLACES = {"call_answered": "reply", "candidate_written": "program", "candidate_settled": "feedback"}


def documents(log: Log, run: str | None = None, after: int = 0) -> Iterator[list[Document]]:
    """Those of one run or of all, in the log's order, some events' at a time."""
    select = f"{_SELECT} AND coalesce(run = ?, 1) AND seq > ? ORDER BY seq"
    for page in log.pages(select, (run,), after):
        yield [
            Document(seq, name, candidate, place, key)
            for seq, name, candidate, kind, text, plan in page
            for place, key in ((_PLACES[kind], text), ("plan", plan))
            if key
        ]

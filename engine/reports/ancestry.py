"""Following a program's lines back through its ancestors. It reads only those from the log, and folds nothing."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import compress, count
from operator import ne
from typing import NamedTuple

import msgspec

from ...eventlog import events as ev
from ...eventlog.errors import damage
from ...eventlog.reader import END, Log
from ..errors import InputError
from ..programs.regions import split_lines
from ..prompts.diffs import Matcher


class Ancestor(NamedTuple):
    candidate: int
    parents: tuple[int, ...]
    operator: str
    model: str | None
    score: float | None
    code: ev.TextId | None
    plan: ev.TextId | None


class Hunk(NamedTuple):
    """A step wrote its lines from `start` to `end` in the place of `removed`."""

    start: int
    end: int
    removed: list[str]


class Step(NamedTuple):
    ancestor: Ancestor
    hunks: list[Hunk]
    """Against its first parent. A draft's are against the initial program."""
    places: list[int | None]
    """For each of its lines, the place of that line in the final program, if it gets there."""
    written: list[int]
    """The final program's lines that no parent had."""


class Ancestry:
    def __init__(self, log: Log, run: str) -> None:
        self.log, self.run = log, run
        self._known: dict[int, Ancestor] = {}
        (started,) = log.select("run = ? AND type IN ('run_started', 'task_changed') ORDER BY +seq DESC LIMIT 1", [run])
        assert isinstance(started.event, ev.RunStarted | ev.TaskChanged)
        self.task = started.event.task

    def __getitem__(self, candidate: int) -> Ancestor:
        if candidate not in self._known:
            self._known[candidate] = self._read(candidate)
        return self._known[candidate]

    def lines(self, candidate: int) -> list[str]:
        return split_lines(self.log.texts[self[candidate].code])

    def earlier(self, candidate: int) -> Iterator[Ancestor]:
        """Its first parent, that one's, and so on to the initial program."""
        while candidate:
            candidate = (*self[candidate].parents, 0)[0]
            yield self[candidate]

    def steps(self, final: int) -> Iterator[Step]:
        """The candidate and those of its ancestors of which a line is left, the latest first."""
        if self[final].code is None:
            raise InputError(f"Candidate {final} of run '{self.run}' has no program.")
        waiting, reached = [-final], {final: list[int | None](range(len(self.lines(final))))}
        while waiting:
            candidate = -heappop(waiting)
            lines, places = self.lines(candidate), reached.pop(candidate)
            first = next((each.candidate for each in self.earlier(candidate) if each.code), None)
            own, hunks = places, [Hunk(0, len(lines), [])]
            for parent in () if first is None else (first, *self[candidate].parents[1:]):
                changes = _hunks(self.lines(parent), lines)
                hunks = changes if parent == first else hunks
                inherited, own = _divide(own, changes)
                if parent in reached:
                    reached[parent] = [b if a is None else a for a, b in zip(reached[parent], inherited, strict=True)]
                elif inherited.count(None) < len(inherited):
                    reached[parent] = inherited
                    heappush(waiting, -parent)
            written = [place for hunk in hunks for place in own[hunk.start : hunk.end] if place is not None]
            yield Step(self[candidate], hunks, places, written)

    def _read(self, candidate: int) -> Ancestor:
        select = """SELECT parent, second_parent, operator, model, score,
                (SELECT json_extract(data, '$.code', '$.plan') FROM events WHERE run = ?1 AND candidate = ?2
                    AND type = 'candidate_written' ORDER BY seq DESC)
            FROM candidates WHERE run = ?1 AND candidate = ?2"""
        rows = self.log.rows(select, (self.run, candidate)) if 0 <= candidate < END else []
        if not rows:
            raise InputError(f"Run '{self.run}' has no candidate {candidate}.")
        *named, operator, model, score, texts = rows[0]
        parents = tuple(each for each in named if each is not None)
        if any(each not in range(candidate) for each in parents):
            raise damage(f"candidate {candidate} has a parent that is not before it")
        return Ancestor(candidate, parents, operator, model, score, *msgspec.json.decode(texts or "[null, null]"))


def _hunks(old: list[str], new: list[str]) -> list[Hunk]:
    """An edit leaves most of a program alone, so only what lies between its first and last change is compared."""
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if set(old).isdisjoint(new):
        return [Hunk(head, head + len(new), old)] if old or new else []
    opcodes = Matcher(old, new).get_opcodes()
    return [Hunk(head + start, head + end, old[a:b]) for kind, a, b, start, end in opcodes if kind != "equal"]


def _common(one: Sequence[str], other: Sequence[str]) -> int:
    return next(compress(count(), map(ne, one, other)), min(len(one), len(other)))


def _divide(places: list[int | None], hunks: list[Hunk]) -> tuple[list[int | None], list[int | None]]:
    """The places of the parent's lines, and those of the child's with only its changed lines left."""
    inherited, own = list(places), list[int | None]([None]) * len(places)
    for start, end, removed in reversed(hunks):
        own[start:end], inherited[start:end] = places[start:end], [None] * len(removed)
    return inherited, own

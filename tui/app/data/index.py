"""Lists of a run's events by number, each read from the log once."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ....eventlog import events as ev
from ....eventlog.reader import Log
from .queries import fetch


class EventIndex:
    """The numbers of the run's events that meet an SQL condition, in order."""

    def __init__(self, run: str, condition: str = "true", values: Sequence[object] = ()) -> None:
        self.seqs: Sequence[int] = ()
        self.read_to = 0
        self._sql = f"SELECT group_concat(seq) FROM events WHERE run = ? AND {condition} AND seq > ? AND seq <= ?"
        self._values = run, *values

    @classmethod
    def of_type(cls, run: str, kind: type[ev.Event]) -> Self:
        return cls(run, "type = ?", [kind.type])

    @classmethod
    def matching(cls, run: str, words: str) -> Self:
        """Those with every word in their type or data. `!word` excludes, and `#12` keeps one candidate's."""
        conditions, values = [], []
        for word in words.split():
            if word[0] == "#" and word[1:].isdecimal():
                conditions.append("candidate = ?")
                values.append(word[1:])
            else:
                excluded = word[0] == "!" and len(word) > 1
                conditions.append("NOT " * excluded + "instr(lower(type || ' ' || data), lower(?))")
                values.append(word[excluded:])
        return cls(run, " AND ".join(conditions), values)

    def count(self, until: int) -> int:
        return bisect_right(self.seqs, until)

    def up_to(self, seq: int) -> Sequence[int]:
        """A view, so it costs the same for any number of events."""
        return self.seqs[: self.count(seq)]

    def read(self, log: Log, until: int) -> None:
        if until > self.read_to:
            self._add_rows(log.rows(self._sql, (*self._values, self.read_to, until)), until)

    async def fetch(self, log: Log, until: int) -> Self:
        """`read`, off the event loop."""
        if until > self.read_to:
            self._add_rows(await fetch(log, self._sql, (*self._values, self.read_to, until)), until)
        return self

    def add(self, seqs: NDArray[np.int64], until: int) -> None:
        self.seqs, self.read_to = np.append(np.asarray(self.seqs, np.int64), seqs).data, until

    def _add_rows(self, rows: list[tuple[str | None]], until: int) -> None:
        self.add(np.sort(np.fromstring(rows[0][0] or "", np.int64, sep=","), kind="stable"), until)

"""Candidates that brought no score, which are the plainest reason for a run to get nowhere."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from .traces import Trace

MIN_WINDOW = 30
"""The later half of a run is looked at, or this many, so that a fault that has been fixed is soon forgotten."""
MIN_WASTED = 4
TOO_MANY = 2 / 3
"""The share of all kinds together that limits a run. Real searches often lose a third or a half."""
NOTABLE = 1 / 3
_KINDS = {
    "cut_off": (1 / 3, "were replies cut off at the token limit"),
    "unparsable": (1 / 2, "were replies with no usable program"),
    "refused": (1 / 2, "were replies in which the model refused"),
    "duplicate": (1 / 2, "repeated an earlier program"),
    "timeout": (1 / 2, "ran out of time"),
    "out_of_memory": (1 / 2, "ran out of memory"),
    "crashed": (TOO_MANY, "crashed"),
    "invalid": (TOO_MANY, "gave an invalid answer"),
}
"""Each status, with the share of candidates at which it alone limits a run."""


class Waste(msgspec.Struct, frozen=True):
    status: str
    """The commonest kind."""
    count: int
    wasted: int
    """Of all kinds."""
    candidates: int
    runs: int

    @property
    def limits(self) -> bool:
        much = self.count >= _KINDS[self.status][0] * self.candidates or self.wasted >= TOO_MANY * self.candidates
        return much and self.wasted >= MIN_WASTED

    @property
    def is_notable(self) -> bool:
        return self.wasted >= max(MIN_WASTED, NOTABLE * self.candidates)

    @property
    def sentence(self) -> str:
        whose = f" of {self.runs} runs" * (self.runs > 1)
        more = f", and {self.wasted - self.count:,} more got no score" * (self.wasted > self.count)
        return f"Of the latest {self.candidates:,} candidates{whose}, {self.count:,} {_KINDS[self.status][1]}{more}."


def waste_of(repeats: Sequence[Trace]) -> Waste | None:
    statuses: Counter[str] = Counter()
    for trace in repeats:
        counted = trace.counted()
        statuses.update(step.status for step in counted[-max(MIN_WINDOW, len(counted) // 2) :])
    status = max(_KINDS, key=lambda each: statuses[each] / _KINDS[each][0])
    wasted = sum(statuses[each] for each in _KINDS)
    return Waste(status, statuses[status], wasted, statuses.total(), len(repeats)) if wasted else None

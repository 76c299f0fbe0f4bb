"""Where a run's money went. It reads what the `charges` view has, by a way that is quick on the longest run."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import msgspec

from ...eventlog.errors import damage
from ...eventlog.listing import status_of
from ...eventlog.reader import Log
from ...eventlog.records import UNREADABLE

NEW_BEST, LOST, NO_CANDIDATE = "new best", "lost call", "no candidate"
"""Outcomes beside a candidate's status."""


class Spending(msgspec.Struct, frozen=True):
    """The calls to one model, for one purpose, with one outcome."""

    model: str
    purpose: str
    """The operator, for a call that was to write a candidate."""
    outcome: str
    calls: int
    unpriced_calls: int
    cost: float
    """As far as it is known."""
    estimated: float
    cached_tokens: int
    input_tokens: int | None
    output_tokens: int | None
    """Of the calls that have a count. None if none has."""

    @property
    def total(self) -> float | None:
        return None if self.unpriced_calls else self.cost


class Point(msgspec.Struct, frozen=True):
    cost: float
    best_score: float
    candidate: int


class Costs(msgspec.Struct, frozen=True):
    """In dollars. A sum is None if the cost of one of its calls is unknown."""

    run: str
    total: float | None
    known_cost: float
    estimated_cost: float
    """Of calls whose bill never came. The total includes it."""
    inherited: float
    """The part of the total that a fork's source spent."""
    by_model: dict[str, float | None]
    by_purpose: dict[str, float | None]
    by_outcome: dict[str, float | None]
    cached_share: float | None
    """Of the input tokens."""
    since_last_gain: float | None
    calls_since_last_gain: int
    curve: list[Point]
    """Each new best, with the known cost until then."""
    spending: list[Spending]


class _Charge(msgspec.Struct, array_like=True, gc=False):
    """The fields that `call_answered` and `call_failed` share. Only a failed call says that it was `billed`."""

    call: int
    candidate: int | None
    cost: float | None
    estimated: bool | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    billed: bool | None


# These expressions are those of indexes in derived.sql, so that no event has to be read.
_CHARGE = f"json_extract(data, {', '.join(repr(f'$.{name}') for name in _Charge.__struct_fields__)})"
_PURPOSE = "json_extract(data, '$.model', '$.purpose')"
_STATUS = "json_extract(data, '$.status')"


def costs(log: Log, run: str | None = None) -> Costs:
    run = log.find_run(run)
    seqs, charges = _charges(log, run)
    spent = [0.0, *accumulate(charge.cost or 0.0 for charge in charges)]
    gains = _gains(log, run)
    spending = _spending(log, run, charges, gains)
    before_gain = bisect_left(seqs, max((seq for seq, _ in gains.values()), default=0))
    ((forked,),) = log.rows("SELECT coalesce(max(seq), 0) FROM events WHERE run = ? AND type = 'run_forked'", (run,))
    whole = added(spending)
    return Costs(
        run=run,
        total=whole.total,
        known_cost=sum(each.cost - each.estimated for each in spending),
        estimated_cost=whole.estimated,
        inherited=spent[bisect_left(seqs, forked)],
        by_model=_totals(spending, "model"),
        by_purpose=_totals(spending, "purpose"),
        by_outcome=_totals(spending, "outcome"),
        cached_share=whole.cached_tokens / whole.input_tokens if whole.input_tokens else None,
        since_last_gain=None if any(c.cost is None for c in charges[before_gain:]) else spent[-1] - spent[before_gain],
        calls_since_last_gain=len(charges) - before_gain,
        curve=[Point(spent[bisect_left(seqs, seq)], score, candidate) for candidate, (seq, score) in gains.items()],
        spending=spending,
    )


def grouped(spending: Iterable[Spending], field: str) -> dict[str, Spending]:
    """The sums by `model`, `purpose` or `outcome`, the dearest first."""
    groups = defaultdict(list)
    for each in spending:
        groups[getattr(each, field)].append(each)
    sums = {name: added(group) for name, group in groups.items()}
    return dict(sorted(sums.items(), key=lambda group: -group[1].cost))


def added(spending: list[Spending]) -> Spending:
    """Its model, purpose and outcome are empty."""
    return Spending(
        model="",
        purpose="",
        outcome="",
        calls=sum(each.calls for each in spending),
        unpriced_calls=sum(each.unpriced_calls for each in spending),
        cost=sum(each.cost for each in spending),
        estimated=sum(each.estimated for each in spending),
        cached_tokens=sum(each.cached_tokens for each in spending),
        input_tokens=_known_sum([each.input_tokens for each in spending]),
        output_tokens=_known_sum([each.output_tokens for each in spending]),
    )


def _totals(spending: list[Spending], field: str) -> dict[str, float | None]:
    return {name: each.total for name, each in grouped(spending, field).items()}


def _known_sum(counts: list[int | None]) -> int | None:
    return None if counts.count(None) == len(counts) else sum(filter(None, counts))


def _charges(log: Log, run: str) -> tuple[list[int], list[_Charge]]:
    """In the log's order, with their sequence numbers."""
    select = f"SELECT seq, {_CHARGE} FROM events WHERE run = ? AND type ="
    rows = log.rows(f"{select} 'call_answered' ORDER BY seq", (run,))
    rows += log.rows(f"{select} 'call_failed' AND json_extract(data, '$.billed')", (run,))
    rows += _abandoned(log, run)
    rows.sort()
    try:
        charges = msgspec.json.decode(f"[{','.join([data for _, data in rows])}]", type=list[_Charge])
    except UNREADABLE as error:
        raise damage(f"a call's cost cannot be read ({error})") from error
    return [seq for seq, _ in rows], charges


def _abandoned(log: Log, run: str) -> list[tuple[int, str]]:
    """The calls that a killed engine left in flight. Only the fold can estimate their cost."""
    ((recorded,),) = log.rows("SELECT status FROM runs WHERE run = ?", (run,))
    if log.until is not None or recorded == status_of(log, run):
        return []
    from ..loop.replay import state_at
    from ..state.money import abandoned

    state = state_at(log, run)
    charges = ([getattr(event, name, None) for name in _Charge.__struct_fields__] for event in abandoned(state))
    return [(state.seq + 1, msgspec.json.encode(each).decode()) for each in charges]


def _gains(log: Log, run: str) -> dict[int, tuple[int, float]]:
    """When each best came, and its latest score. One that later lost its place to an earlier one was no gain."""
    gains: dict[int, tuple[int, float]] = {}
    select = "SELECT seq, candidate, score FROM improvements WHERE run = ? ORDER BY seq"
    for seq, candidate, score in log.rows(select, (run,)):
        while gains and (candidate is None or (candidate in gains and next(reversed(gains)) != candidate)):
            gains.popitem()
        if candidate is not None:
            gains[candidate] = gains.get(candidate, (seq,))[0], score
    return gains


def _spending(log: Log, run: str, charges: list[_Charge], gains: Iterable[int]) -> list[Spending]:
    def index(columns: str, event: str) -> dict[Any, str]:
        return dict(log.rows(f"SELECT {columns} FROM events WHERE run = ? AND type = '{event}' ORDER BY seq", (run,)))

    requests = index(f"call, {_PURPOSE}", "call_requested")
    outcomes = index(f"candidate, {_STATUS}", "candidate_settled")
    outcomes |= dict.fromkeys(gains, NEW_BEST) | {None: NO_CANDIDATE}
    groups = defaultdict(list)
    for charge in charges:
        outcome = LOST if charge.billed else outcomes.get(charge.candidate, "pending")
        groups[requests.get(charge.call, '["", ""]'), outcome].append(charge)
    return [_summed(request, outcome, group) for (request, outcome), group in groups.items()]


def _summed(request: str, outcome: str, charges: list[_Charge]) -> Spending:
    model, purpose = msgspec.json.decode(request)
    known = [each.cost for each in charges if each.cost is not None]
    return Spending(
        *(model, purpose, outcome, len(charges), len(charges) - len(known), sum(known)),
        estimated=sum([each.cost or 0.0 for each in charges if each.estimated]),
        input_tokens=_known_sum([each.input_tokens for each in charges]),
        cached_tokens=sum([each.cached_tokens or 0 for each in charges]),
        output_tokens=_known_sum([each.output_tokens for each in charges]),
    )

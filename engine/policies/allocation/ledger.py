"""What an allocator has saved, and how many new bests it is likely to have missed."""

from bisect import bisect_right
from typing import NamedTuple

import msgspec

from ....eventlog.reader import Log
from ...state.state import State

_EVENTS = """
SELECT seq, type, candidate, score IS NOT NULL,
    coalesce(json_extract(data, '$.decided'), json_extract(data, '$.kind')),
    CASE type WHEN 'allocated' THEN json_extract(data, '$.grounds') ELSE json_extract(data, '$.reason') END,
    CASE type WHEN 'allocated' THEN coalesce(json_array_length(data, '$.cases'), 0)
        ELSE json_extract(data, '$.seconds') END
FROM events WHERE run = ? AND seq > ? AND seq <= ? AND type IN ('allocated', 'evaluation_finished', 'best_changed')
ORDER BY seq
"""


class Missed(NamedTuple):
    """A share of all new bests, with its 95% interval."""

    share: float
    low: float
    high: float


class Account(msgspec.Struct):
    rejected: int = 0
    scored: int = 0
    reasons: dict[str, int] = {}
    """Full evaluations, by their reason."""
    new_bests: int = 0
    checked_bests: int = 0
    """New bests among the rejected candidates that were evaluated anyway."""
    cases: int = 0
    seconds: float = 0.0
    """Like `cases`, spent on the candidates that were rejected or scored."""
    timings: tuple[float, ...] = (0.0,) * 5
    """The sums of 1, x, y, x² and xy over evaluations that ran x cases in y seconds."""

    def missed(self) -> Missed | None:
        """From the counterfactual evaluations, which are a random sample of the rejected candidates."""
        checked = self.reasons.get("counterfactual", 0)
        if not self.rejected:
            return Missed(0.0, 0.0, 0.0)
        if not checked:
            return None
        from scipy.special import betaincinv  # scipy.stats would take a second to import.

        found = self.checked_bests
        low, high = betaincinv(found + 0.5, checked - found + 0.5, [0.025, 0.975])  # Jeffreys' interval.
        counts = (self.rejected * float(rate) for rate in (found / checked, low * bool(found), high))
        return Missed(*(count / (count + self.new_bests) if count > 1e-9 else 0.0 for count in counts))

    def seconds_saved(self, cases: int) -> float:
        """A whole evaluation's time is read off a line through those seen, so the cost of looking is charged."""
        count, x, y, xx, xy = self.timings
        if not count:
            return 0.0
        spread = xx - x * x / count
        slope = max(0.0, (xy - x * y / count) / spread) if spread > 0.5 else 0.0
        return (self.rejected + self.scored) * (y / count + slope * (cases - x / count)) - self.seconds


class _Open(msgspec.Struct):
    asked: int = 0
    cases: int = 0
    seconds: float = 0.0


class Ledger:
    """Reads each event once, and gives the account as of any."""

    def __init__(self) -> None:
        self.decisions: list[int] = []
        self.verdicts: list[int] = []
        """Like `decisions`, the numbers of events, less those that only ask for a partial evaluation."""
        self._read_to = 0
        self._seqs, self._accounts = [0], [Account()]
        self._open: dict[int, _Open] = {}
        self._checked: set[int] = set()
        self._bests: set[int | None] = {None}

    def read(self, log: Log, run: State) -> None:
        """Take in the events up to the run's last."""
        for seq, *row in log.rows(_EVENTS, (run.name, self._read_to, run.seq)):
            account = msgspec.structs.replace(self._accounts[-1])
            self._enter(account, run.task.cases, seq, *row)
            if account != self._accounts[-1]:
                self._seqs.append(seq)
                self._accounts.append(account)
        self._read_to = max(self._read_to, run.seq)

    def at(self, seq: int) -> Account:
        return self._accounts[bisect_right(self._seqs, seq) - 1]

    def _enter(
        self,
        account: Account,
        cases: int,
        seq: int,
        kind: str,
        candidate: int,
        scored: bool,
        what: str,
        reason: str,
        amount: float,
    ) -> None:
        if kind == "best_changed":
            account.new_bests += candidate not in self._bests
            account.checked_bests += candidate in self._checked and candidate not in self._bests
            self._bests.add(candidate)
        elif kind == "allocated":
            spent = self._open.setdefault(candidate, _Open())
            spent.asked = int(amount) if what == "partial" else cases - spent.cases
            self.decisions.append(seq)
            self.verdicts += [seq] * (what != "partial")
            if what in ("discard", "stop"):
                account.rejected += 1
                self._close(account, candidate)
        else:
            if what == "full":
                account.reasons = account.reasons | {reason: account.reasons.get(reason, 0) + 1}
            if reason == "counterfactual":
                self._checked.add(candidate)
            if not scored:
                self._open.pop(candidate, None)
            elif candidate in self._open:
                self._charge(account, candidate, what == "full", amount)

    def _charge(self, account: Account, candidate: int, full: bool, seconds: float) -> None:
        spent = self._open[candidate]
        spent.cases, spent.seconds = spent.cases + spent.asked, spent.seconds + seconds
        if full or spent.asked:  # An early stage says nothing of what the whole takes.
            terms = (1, spent.asked, seconds, spent.asked**2, spent.asked * seconds)
            account.timings = tuple(old + new for old, new in zip(account.timings, terms, strict=True))
        if full:
            account.scored += 1
            self._close(account, candidate)

    def _close(self, account: Account, candidate: int) -> None:
        spent = self._open.pop(candidate)
        account.cases, account.seconds = account.cases + spent.cases, account.seconds + spent.seconds
